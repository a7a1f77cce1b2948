import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { InjectModel, MongooseModule } from '@nestjs/mongoose';
import type { Model } from 'mongoose';
import { sequenceOf } from 'mongoose-nextval';
import { Order, OrderSchema } from './order.schema.js';

@Injectable()
class OrderService {
  constructor(@InjectModel(Order.name) private readonly orders: Model<Order>) {}

  async place(item: string): Promise<string> {
    return (await this.orders.create({ item })).number;
  }

  upcoming(): Promise<string> {
    return sequenceOf(this.orders, 'number').peek();
  }
}

@Module({
  imports: [
    MongooseModule.forRoot(process.env.MONGODB_URI as string),
    MongooseModule.forFeature([{ name: Order.name, schema: OrderSchema }]),
  ],
  providers: [OrderService],
})
class AppModule {}

async function main(): Promise<void> {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const orders = app.get(OrderService);
  console.log(await orders.place('desk'), await orders.place('lamp'), await orders.upcoming());
  await app.close();
}

void main();
