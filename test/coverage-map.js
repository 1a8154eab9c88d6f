// Tells tap which source a test file counts towards. The tests that run the built programs, and the simulation of
// nodeup, which runs a bundle, count towards none.
const SHIPPED = "packages/!(sandbox)/src/**/*.ts";

export default (file) => (/^packages\/(?!sandbox\/)/.test(file) ? SHIPPED : null);
