/* global require, module */
// Stands for undici in the bundles. Its own entry point also loads fetch, WebSocket, caches and mocks, which takes as
// long as starting Node. The getters spare a process that makes no request even the rest.
function withRequest(dispatcher) {
  require("undici/lib/dispatcher/dispatcher.js").prototype.request ??= require("undici/lib/api/api-request.js");
  return dispatcher;
}

module.exports = {
  get Agent() {
    return withRequest(require("undici/lib/dispatcher/agent.js"));
  },
  get Client() {
    return withRequest(require("undici/lib/dispatcher/client.js"));
  },
  get ProxyAgent() {
    return withRequest(require("undici/lib/dispatcher/proxy-agent.js"));
  },
};
