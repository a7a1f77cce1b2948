// The command line can load this file: npx mongoose-nextval audit --models ticket.ts
import { getModelForClass, plugin, prop } from '@typegoose/typegoose';
import { autoIncrement } from 'mongoose-nextval';

export enum Priority {
  Low = 'low',
  High = 'high',
}

@plugin(autoIncrement, { field: 'number', start: 100 })
export class Ticket {
  @prop({ required: true })
  number!: number;

  @prop()
  subject?: string;

  @prop({ enum: Priority })
  priority?: Priority;
}

export const TicketModel = getModelForClass(Ticket);
