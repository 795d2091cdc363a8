// Uses all three methods through grpc-js, with TLS and a token. Usage: node grpc_client.js ADDRESS CERTIFICATE TOKEN
"use strict";

const assert = require("node:assert/strict");
const { once } = require("node:events");
const fs = require("node:fs");
const path = require("node:path");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");
const loader = require("@grpc/proto-loader");

const [address, certificate, token] = process.argv.slice(2);
const schema = loader.loadSync(path.join(__dirname, "../../proto/znear_grpc.proto"), { longs: Number, enums: String });
const { Znear } = grpc.loadPackageDefinition(schema).znear;
const client = new Znear(address, grpc.credentials.createSsl(fs.readFileSync(certificate)), {
  "grpc.enable_http_proxy": 0,
});
const metadata = new grpc.Metadata();
metadata.set("authorization", `Bearer ${token}`);

const unary = promisify(client.call).bind(client);
const call = (request) => unary({ index: "line", ...request }, metadata, { deadline: Date.now() + 60000 });
const at = (...coordinates) => ({ coordinates, dimension: 1 });
const upTo = (count) => Array.from({ length: count }, (_, i) => i);

async function main() {
  await assert.rejects(unary({ list: {} }), { code: grpc.status.UNAUTHENTICATED });
  await assert.rejects(call({ info: {} }), { code: grpc.status.NOT_FOUND, details: /'line'/ });
  await call({ create: { dimension: 1 } });
  const ids = upTo(40000);
  await call({ write: { changes: [{ ids, points: at(...ids) }] } });

  const answers = await Promise.all(upTo(200).map((id) => call({ nearest: { points: at(id + 0.25), k: 1 } })));
  assert.deepEqual(
    answers.flatMap(({ rows }) => rows.ids),
    upTo(200),
  );

  const streamed = await client.stream({ index: "line", stream: { points: at(-1) } }, metadata).toArray();
  assert.deepEqual(
    streamed.flatMap(({ rows }) => rows.ids ?? []),
    ids,
  );

  const watch = client.stream({ index: "line", watch: { region: { centres: at(-50), radii: [5] } } }, metadata);
  const parts = watch.iterator({ destroyOnReturn: false });
  while (!(await parts.next()).value.events.synced);

  const session = client.session(metadata);
  session.write({ id: 1, index: "line", write: { changes: [{ ids: [7], points: at(-51) }] } });
  session.write({ id: 2, index: "absent", info: {} });
  session.end({ id: 3, index: "line", nearest: { points: at(-40), k: 1 } });
  const [written, refused, found] = await session.toArray();
  assert.deepEqual([written.written.applied, refused.error.code, found.rows.ids], [1, "NOT_FOUND", [7]]);

  assert.deepEqual((await parts.next()).value.events.rows.ids, [7]);
  watch.cancel();
  assert.equal((await once(watch, "error"))[0].code, grpc.status.CANCELLED);
  console.log("done");
}

main().finally(() => client.close());
