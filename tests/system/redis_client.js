// redis_client.js PORT TOKEN: uses the Redis port as a service would, and prints what it got as JSON.
"use strict";

const Redis = require("ioredis");

async function main() {
  const [port, password] = process.argv.slice(2);
  const redis = new Redis({ host: "127.0.0.1", port: Number(port), password, connectionName: "dispatch" });
  redis.on("error", (error) => {
    console.error(error);
    process.exit(1);
  });
  const moves = redis.pipeline();
  for (let i = 0; i < 300; i++) moves.geoadd("vans", 2 + i / 1000, 48, `van-${i}`);
  const added = (await moves.exec()).filter(([error, count]) => !error && count === 1).length;
  const swapped = await redis.multi().zrem("vans", "van-0").geoadd("vans", 2, 48, "new").exec();
  const near = await redis.geosearch("vans", "FROMLONLAT", 2, 48, "BYRADIUS", 1, "km", "ASC", "COUNT", 2, "WITHCOORD");
  let scanned = 0;
  for await (const page of redis.zscanStream("vans")) scanned += page.length / 2;
  const refusal = await redis.set("a", "b").catch((error) => error.name);
  console.log(JSON.stringify({ added, swapped, near, scanned, refusal, name: await redis.client("GETNAME") }));
  await redis.quit();
}

main();
