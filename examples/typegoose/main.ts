import { mongoose } from '@typegoose/typegoose';
import { sequenceOf } from 'mongoose-nextval';
import { TicketModel } from './ticket';

async function main(): Promise<void> {
  await mongoose.connect(process.env.MONGODB_URI as string);
  const tickets = await TicketModel.insertMany([{ subject: 'Login' }, { subject: 'Billing' }]);
  const upcoming: number = await sequenceOf(TicketModel, 'number').peek();
  console.log(...tickets.map(({ number }) => number), upcoming);
}

void main().finally(() => mongoose.disconnect());
