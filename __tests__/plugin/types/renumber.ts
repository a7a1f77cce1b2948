// Compiled, never run: see types.test.ts.
import { model, Schema } from 'mongoose';
import type { SequenceError } from 'mongoose-nextval';

const Ticket = model('RenumberedTicket', new Schema({ project: String, no: Number }));
const ticket = new Ticket();

ticket.save({ renumber: true });
ticket.save({ renumber: false, explicit: 'keep' });
Ticket.bulkSave([ticket], { renumber: 'no' });
Ticket.bulkWrite([], { renumber: ['no', 'lines.no'] });
Ticket.updateOne({}, {}, { renumber: true });
Ticket.updateMany({}, {}, { renumber: false });
Ticket.replaceOne({}, {}, { renumber: true });
Ticket.findOneAndUpdate({}, {}, { renumber: ['no'] as const });
Ticket.findOneAndReplace({}, {}, { renumber: true });

// @ts-expect-error a number names no field
ticket.save({ renumber: 1 });
// @ts-expect-error a list holds fields
Ticket.updateOne({}, {}, { renumber: [true] });
// @ts-expect-error an object is no list
Ticket.bulkWrite([], { renumber: { no: true } });

export const isScopeChange = (error: SequenceError): boolean => error.code === 'SCOPE_CHANGED';
