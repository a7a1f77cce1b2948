// For the command line, which starts no application: npx mongoose-nextval audit --models models.ts
import mongoose from 'mongoose';
import { Order, OrderSchema } from './order.schema.js';

mongoose.model(Order.name, OrderSchema);
