/* global require, module */
"use strict";
const { BlockList, isIP } = require("node:net");

const loopback = new BlockList();
loopback.addSubnet("127.0.0.0", 8, "ipv4");
loopback.addAddress("::1", "ipv6");

function isLoopback(host) {
  const family = isIP(host);
  return family === 0 ? host === "localhost" : loopback.check(host, `ipv${family}`);
}

/** A resolver on port 53 forwards queries to the outside, even when it listens on loopback. */
function isOwnResolver(server) {
  const [, host, port] = /^\[?(.*?)\]?:(\d+)$/.exec(server) ?? [];
  return isIP(server) === 0 && port !== undefined && port !== "53" && isLoopback(host);
}

function connectTarget(args) {
  // net.connect hands over its arguments as one array.
  const [first, second] = Array.isArray(args[0]) ? args[0] : args;
  if (typeof first === "object" && first !== null) return first;
  if (typeof first === "string" && Number.isNaN(Number(first))) return { path: first };
  return { port: first, host: typeof second === "string" ? second : undefined };
}

/**
 * Makes the given `net`, `dgram` and `dns` modules throw before they reach beyond loopback.
 * `report` hears of each refusal, because the caller may swallow the error.
 */
function confine({ net, dgram, dns }, report) {
  const refusal = (what) => {
    const error = Object.assign(new Error(`LOOPBACK_ONLY: refused to ${what}`), { code: "LOOPBACK_ONLY" });
    report(error);
    return error;
  };
  const before = (owner, method, check) => {
    const original = owner[method];
    const checked = function (...args) {
      check(args, this);
      return original.apply(this, args);
    };
    // util.promisify(dns.lookup) depends on a symbol that the function carries.
    for (const key of Object.getOwnPropertySymbols(original)) checked[key] = original[key];
    owner[method] = checked;
  };
  const checkedLookup = (lookup) => (name, options, callback) =>
    lookup(name, options, (error, found, family) => {
      const addresses = error ? [] : Array.isArray(found) ? found.map(({ address }) => address) : [found];
      const outside = addresses.find((address) => !isLoopback(address));
      callback(outside === undefined ? error : refusal(`connect to ${name} at ${outside}`), found, family);
    });

  before(net.Socket.prototype, "connect", (args) => {
    const target = connectTarget(args);
    const host = target.host || "localhost";
    if (target.path) return;
    if (target.lookup && isIP(host) === 0) {
      const holder = Array.isArray(args[0]) ? args[0] : args;
      holder[0] = { ...target, lookup: checkedLookup(target.lookup) };
    } else if (!isLoopback(host)) throw refusal(`connect to ${host} port ${target.port}`);
  });

  for (const method of ["send", "connect"]) {
    before(dgram.Socket.prototype, method, (args) => {
      const host = args.slice(1).findLast((arg) => typeof arg === "string" && Number.isNaN(Number(arg)));
      if (host !== undefined && !isLoopback(host)) throw refusal(`send a datagram to ${host}`);
    });
  }

  for (const api of [dns, dns.promises]) {
    before(api, "lookup", ([name]) => {
      if (name && isIP(name) === 0 && !isLoopback(name)) throw refusal(`look up ${name}`);
    });
    before(api, "lookupService", ([address]) => {
      throw refusal(`look up the name of ${address}`);
    });
    for (const owner of [api, api.Resolver.prototype]) {
      for (const method of Object.getOwnPropertyNames(owner).filter((name) => /^(resolve|reverse)/.test(name))) {
        before(owner, method, ([name], self) => {
          const servers = (owner === api ? api : self).getServers();
          if (!servers.every(isOwnResolver)) throw refusal(`ask ${servers.join(", ")} about ${name}`);
        });
      }
    }
  }
}

module.exports = { confine, isLoopback, isOwnResolver };
