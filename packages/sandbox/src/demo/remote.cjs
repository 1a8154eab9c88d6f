/* global require */
// Passes a command to the sandbox that `npm start -- --keep` has left up, and prints its answer.
const [socketPath, ...words] = process.argv.slice(2);
const socket = require("node:net")
  .connect(socketPath)
  .end(JSON.stringify([process.cwd(), ...words]));
require("node:stream/consumers")
  .json(socket)
  .then(
    ({ status, output }) => (process.stdout.write(output), (process.exitCode = status)),
    () => (process.stderr.write("The sandbox has ended.\n"), (process.exitCode = 1)),
  );
