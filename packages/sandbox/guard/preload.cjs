/* global require */
"use strict";
const { writeSync } = require("node:fs");
const { syncBuiltinESMExports } = require("node:module");
const { confine } = require("./loopback-only.cjs");

const EXIT_STATUS = 97;
let refused = false;

confine({ net: require("node:net"), dgram: require("node:dgram"), dns: require("node:dns") }, (error) => {
  writeSync(2, `${error.stack}\n`);
  if (!refused) process.on("exit", () => (process.exitCode = EXIT_STATUS));
  refused = true;
});
syncBuiltinESMExports();
