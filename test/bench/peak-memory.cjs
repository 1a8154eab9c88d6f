/* global require */
const { readFileSync, writeSync } = require("node:fs");

// getrusage would count the process that forked this one.
process.on("exit", () => writeSync(1, /VmHWM:\s*(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1]));
