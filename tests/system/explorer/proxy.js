// Stands between the browser and a daemon, where it delays and loses requests and replies.
"use strict";

const { once } = require("node:events");
const http = require("node:http");

function deferred() {
  const made = {};
  made.promise = new Promise((resolve) => (made.resolve = resolve));
  return made;
}

class Proxy {
  requests = []; // each as "METHOD PATH BODY"
  #rules = new Set();
  #replies = new Set();
  #server = http.createServer((request, response) => this.#forward(request, response).catch(() => response.destroy()));

  static async start(upstream) {
    const proxy = new Proxy();
    proxy.upstream = upstream;
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    proxy.address = `http://127.0.0.1:${proxy.#server.address().port}`;
    return proxy;
  }

  /**
   * Until `lift()`, each request that matches meets the fault: "hold" keeps it from the server, "delay" keeps its reply
   * back, and "lose" cuts the connection in place of the reply. `met` resolves at the first.
   */
  impose(fault, pattern) {
    const [met, lifted] = [deferred(), deferred()];
    const rule = { fault, pattern, met, lifted };
    this.#rules.add(rule);
    const lift = () => {
      this.#rules.delete(rule);
      lifted.resolve();
    };
    return { met: met.promise, lift };
  }

  /** As a server that is stopped: connections stay open, and nothing comes until the returned function is called. */
  freeze() {
    const { lift } = this.impose("hold", /./);
    const paused = [...this.#replies];
    for (const reply of paused) reply.pause();
    return () => {
      for (const reply of paused) reply.resume();
      lift();
    };
  }

  /** As a restart: all connections end, and new ones reach this daemon. */
  switchTo(upstream) {
    this.upstream = upstream;
    this.#server.closeAllConnections();
  }

  close() {
    this.#server.close();
    this.#server.closeAllConnections();
  }

  async #forward(request, response) {
    const body = Buffer.concat(await request.toArray());
    const text = `${request.method} ${request.url} ${body}`;
    const rule = [...this.#rules].find(({ pattern }) => pattern.test(text));
    const suffer = async (fault) => {
      if (rule?.fault !== fault) return;
      rule.met.resolve();
      if (fault === "lose") throw new Error("lost");
      await rule.lifted.promise;
    };
    this.requests.push(text);
    await suffer("hold");
    const { method, headers } = request;
    const sent = http.request(this.upstream + request.url, { method, headers, agent: false }).end(body);
    sent.on("error", () => response.destroy());
    response.on("close", () => sent.destroy());
    const [reply] = await once(sent, "response");
    await suffer("lose");
    await suffer("delay");
    this.#replies.add(reply);
    reply.on("close", () => this.#replies.delete(reply));
    reply.on("error", () => response.destroy());
    reply.pipe(response.writeHead(reply.statusCode, reply.headers));
  }
}

module.exports = { Proxy };
