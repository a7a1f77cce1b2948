import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import mongoose from 'mongoose';
import { SequenceError } from 'mongoose-nextval';
import { CreditNote, Invoice, Tenant } from './models';
import { routes } from './routes';

async function handle(request: IncomingMessage): Promise<unknown> {
  const { pathname, searchParams } = new URL(request.url ?? '/', 'http://localhost');
  const [, tenant, path = '/'] = /^\/tenants\/([\w-]+)(\/.*)?$/.exec(pathname) ?? [];
  const [id] = /[\da-f]{24}/.exec(path) ?? [];
  const route = routes[`${request.method} ${id ? path.replace(id, ':id') : path}`];
  if (!tenant || !route) return null;
  return route({
    tenant,
    id,
    text: searchParams.get('q') ?? '',
    date: new Date(searchParams.get('date') ?? Date.now()),
    body: { ...JSON.parse((await text(request)) || '{}') },
  });
}

function statusOf(error: unknown): number {
  // A body that brings a number, or changes the tenant, fails with a ValidationError too.
  const { ValidationError, CastError } = mongoose.Error;
  if ([SyntaxError, ValidationError, CastError].some((kind) => error instanceof kind)) return 400;
  if (error instanceof SequenceError) return error.code.startsWith('INVALID_') ? 400 : 503;
  return 500;
}

const server = createServer(async (request, response) => {
  const [status, result] = await handle(request).then(
    (found) =>
      found === null ? ([404, { error: 'Not found' }] as const) : ([200, found] as const),
    (error: Error) => [statusOf(error), { error: error.message }] as const,
  );
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(result));
});

async function main(): Promise<void> {
  await mongoose.connect(process.env.MONGODB_URI!);
  await Promise.all([Tenant.init(), Invoice.init(), CreditNote.init()]);
  server.listen(Number(process.env.PORT ?? 3000), '127.0.0.1', () =>
    console.log(`http://127.0.0.1:${(server.address() as AddressInfo).port}`),
  );
}

void main();
