// Stores a few taxis, finds the nearest, and streams them until one will do. Usage: node nearest.js HOST:PORT
"use strict";

const net = require("node:net");
const path = require("node:path");
const protobuf = require("protobufjs");

const schema = protobuf.loadSync(path.join(__dirname, "../../proto/znear.proto"));
const Request = schema.lookupType("znear.Request");
const Reply = schema.lookupType("znear.Reply");

// The size of the first frame with its varint length, or 0 until all of it is there.
function frameSize(bytes) {
  const header = bytes.findIndex((byte) => byte < 128) + 1;
  const size = header && header + protobuf.Reader.create(bytes).uint32();
  return size <= bytes.length ? size : 0;
}

// TCP may cut and join frames anywhere.
async function* repliesFrom(socket) {
  let bytes = Buffer.alloc(0);
  for await (const chunk of socket) {
    bytes = Buffer.concat([bytes, chunk]);
    for (let size; (size = frameSize(bytes)); bytes = bytes.subarray(size)) yield Reply.decodeDelimited(bytes);
  }
  throw new Error("the server closed the connection");
}

async function main(socket) {
  const replies = repliesFrom(socket);
  const send = (request) => socket.write(Request.encodeDelimited(Request.fromObject(request)).finish());
  let lastId = 0;

  // Skips what a cancelled stream still sends.
  async function receive(id) {
    for (;;) {
      const { value: reply } = await replies.next();
      if (![id, 0].includes(Number(reply.id))) continue;
      if (reply.error) throw new Error(reply.error.message);
      return reply;
    }
  }

  function ask(request) {
    send({ id: ++lastId, index: "example-taxis", ...request });
    return receive(lastId);
  }

  async function* stream(query, credit) {
    let reply = await ask({ stream: { ...query, credit } });
    const id = Number(reply.id);
    try {
      for (;;) {
        const { ids, distances } = reply.rows;
        yield* ids.map((taxi, row) => [taxi.toString(), distances[row]]);
        if (!reply.more) return;
        send({ id, credit: { rows: ids.length } });
        reply = await receive(id);
      }
    } finally {
      if (reply.more) send({ id, cancel: {} });
    }
  }

  await ask({ create: { metric: "GEO" } });
  const taxis = {
    ids: [7, 8, 9, 10],
    points: { lat: [48.853, 48.861, 48.874, 48.887], lon: [2.349, 2.336, 2.295, 2.343] },
    columns: [{ name: "seats", ints: [4, 6, 2, 6] }],
  };
  await ask({ write: { changes: [taxis] } });

  const points = { lat: [48.858], lon: [2.294] };
  const where = { expression: "seats >= $1", parameters: [{ integer: 4 }] };
  const { rows } = await ask({ nearest: { points, k: 2, where } });
  rows.ids.forEach((taxi, row) => console.log(`Taxi ${taxi} has room, ${Math.round(rows.distances[row])} m away.`));

  for await (const [taxi, metres] of stream({ points }, 2)) {
    console.log(`Asking taxi ${taxi}, ${Math.round(metres)} m away.`);
    if (taxi === "7") break;
  }
  await ask({ drop: {} });
}

if (process.argv.length !== 3) {
  console.error("Usage: node nearest.js HOST:PORT");
  process.exit(2);
}
const [host, port] = process.argv[2].split(":");
const socket = net.connect({ host, port, noDelay: true });
main(socket)
  .catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => socket.destroy());
