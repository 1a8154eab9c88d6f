import { ANSWERING_STRANGER, GRACE_MS, PLACEHOLDER, RESYNC_MS, SILENT_STRANGER, World } from "./simulation-world.ts";

export const PROPERTIES = {
  emptied: "the set is never empty",
  evicted: "no running instance is removed by another while EC2 lags less than the grace period",
  silenced: "under a further name, no address that answers is removed",
  flapped: "the set does not flap while every controller is down",
  unsettled: "once faults stop, the set comes right and writes end",
};

const FAULTY_MS = 200_000;
const QUIET_MS = 2 * RESYNC_MS;

/** Each changes the world a little. `lag` draws how long EC2 takes to show a change. */
function faults(world: World, lag: () => number) {
  const some = (choices) => choices.filter(() => world.random() < 0.5);
  const anyone = () => world.pick(world.running);
  const flipController = () => ((member) => (member.healthy = !member.healthy))(anyone());
  return [
    flipController,
    flipController,
    () => world.running.forEach((member) => (member.healthy = false)),
    () => world.running.length > 1 && world.setRunning(anyone(), false, lag()),
    () => world.running.length < 5 && world.launch(lag()),
    () => (world.setRunning(anyone(), false, lag()), world.launch(lag())),
    () => {
      const stopped = world.members.find((member) => !member.running && !world.shownByEc2(member));
      if (stopped && world.running.length < 5) world.setRunning(stopped, true, lag());
    },
    () => Object.assign(anyone(), { memory: new Map(), lastRead: undefined }),
    () => (world.ec2Works = !world.ec2Works),
    () => anyone().unreachable.add(anyone().address),
    () => anyone().unreachable.clear(),
    () => (world.loss = world.pick([0, 0.3])),
    () => {
      const strangers = world.pick([[], [], [PLACEHOLDER], [SILENT_STRANGER], [SILENT_STRANGER, ANSWERING_STRANGER]]);
      world.listed = some([...world.members.map(({ address }) => address), ...strangers]);
    },
  ];
}

/** Just the healthy instances or, when there is none, some running ones. */
function isRight({ running, listed: all, shared }: World) {
  const listed = all.filter((address) => !(shared && address === ANSWERING_STRANGER));
  const healthy = running.filter((member) => member.healthy);
  const allowed = (healthy.length > 0 ? healthy : running).map(({ address }) => address);
  const complete = all.length > 0 && healthy.every(({ address }) => listed.includes(address));
  return complete && listed.every((address) => allowed.includes(address));
}

/** Plays one seed's history. Gives the properties that it broke, and the kinds of event that it reached. */
export function playHistory(seed: number) {
  const world = new World(seed);
  world.shared = seed % 3 === 0;
  const broken = new Set<keyof typeof PROPERTIES>();
  const reached = new Set<string>();
  const longestLagMs = seed % 4 === 0 ? 4 * GRACE_MS : GRACE_MS;
  const lag = () => Math.floor(world.random() * longestLagMs);

  world.onWrite = (by, from, to) => {
    if (to.length === 0) broken.add("emptied");
    if (world.shared && from.includes(ANSWERING_STRANGER)) {
      reached.add("a write beside a stranger under a further name");
      if (!to.includes(ANSWERING_STRANGER)) broken.add("silenced");
    }
    const outage = !world.running.some(({ healthy }) => healthy) && !from.includes(ANSWERING_STRANGER);
    if (outage) reached.add("a write in an outage");
    const removed = world.members.filter(({ address }) => from.includes(address) && !to.includes(address));
    for (const member of removed) {
      if (!member.running) reached.add("the removal of a dead instance");
      else if (member === by) reached.add("a withdrawal");
      else if (longestLagMs > GRACE_MS && !world.shownByEc2(member)) reached.add("a removal under a long lag");
      // Until EC2 shows that it is back, nobody can tell a restarted instance from one that is still stopped.
      else if (!member.restarted || world.shownByEc2(member)) broken.add("evicted");
    }
    const joinsOthers = !from.includes(by.address) && to.includes(by.address) && to.length > 1;
    if (outage && (removed.includes(by) || joinsOthers)) broken.add("flapped");
  };

  world.listed = world.pick([[], [PLACEHOLDER]]);
  for (let count = 0; count <= seed % 5; count++) world.launch(lag());
  const choices = faults(world, lag);
  const rate = world.pick([0.05, 0.15, 0.4]);
  while (world.now < FAULTY_MS) world.round(() => void (world.random() < rate && world.pick(choices)()));

  Object.assign(world, { ec2Works: true, loss: 0 });
  for (const member of world.members) member.unreachable.clear();
  const strangerMs = world.listed.includes(ANSWERING_STRANGER) ? 300_000 + GRACE_MS : 0;
  const deadline = world.now + longestLagMs + 2 * RESYNC_MS + 2 * GRACE_MS + strangerMs;
  while (world.now < deadline) world.round();
  const { sent, refused } = world.swaps;
  while (world.now < deadline + QUIET_MS) world.round();
  if (!isRight(world) || world.swaps.sent > sent) broken.add("unsettled");
  if (refused > 0) reached.add("a refused swap");
  return { broken, reached };
}
