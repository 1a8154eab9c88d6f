/** The waits between the given times. It throws when there are none, since any bound would hold for those. */
export function gaps(times) {
  if (times.length < 2) throw new Error(`${times.length} times have no gap between them`);
  return times.slice(1).map((time, index) => time - times[index]);
}
