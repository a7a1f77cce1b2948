import 'reflect-metadata';
import { Prop, Schema, SchemaFactory } from '@nestjs/mongoose';
import { autoIncrement } from 'mongoose-nextval';

export enum Status {
  Open = 'open',
  Shipped = 'shipped',
}

@Schema()
export class Order {
  @Prop({ required: true })
  number!: string;

  @Prop()
  item!: string;

  @Prop({ enum: Status, default: Status.Open })
  status!: Status;
}

export const OrderSchema = SchemaFactory.createForClass(Order).plugin(autoIncrement, {
  field: 'number',
  format: 'ORD-{seq:4}',
});
