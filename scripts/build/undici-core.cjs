/* global require, module */
// Stands for undici in the bundles. Its own entry point also loads fetch, WebSocket, caches and mocks, which takes as
// long as starting Node. The getters spare a process that makes no request even the rest.
// These files are private to undici, so its version is pinned and test/packaging/contents.test.ts tries this copy.
function withApi(dispatcher) {
  Object.assign(require("undici/lib/dispatcher/dispatcher.js").prototype, require("undici/lib/api/index.js"));
  return dispatcher;
}

module.exports = {
  get Agent() {
    return withApi(require("undici/lib/dispatcher/agent.js"));
  },
  get Client() {
    return withApi(require("undici/lib/dispatcher/client.js"));
  },
  get ProxyAgent() {
    return withApi(require("undici/lib/dispatcher/proxy-agent.js"));
  },
};
