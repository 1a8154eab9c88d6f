import { certificateOnDisk, certificatesInUse, endsWithin, isSame, missingObjects } from "./facts.ts";
import { isValidAt } from "./pki.ts";
import { API, CHANNELS, ETCD_MAIN, ETCDS, PROGRAMS } from "./programs.ts";
import { DAY_MS, MINUTE_MS, SECOND_MS } from "./time.ts";

/** The figures of docs/internals.md. */
export const RENEWAL_MS = 30 * DAY_MS;
export const URGENT_MS = 2 * DAY_MS;
const OUTAGE_MS = 2 * MINUTE_MS;
const UNHEALTHY_MS = 7 * MINUTE_MS - SECOND_MS;
/** The Lease lasts a minute from its last renewal, which may have been a while before the agent died. */
const LEASE_LOST_MS = 30 * SECOND_MS;
/** nodeup cannot know of a fault that comes between its check and its restart. */
const UNSEEN_MS = 20 * SECOND_MS;

/** What the rules remember of one boot of an instance. */
class Boot {
  /** By program, the restarts whose new container has not been healthy yet. */
  restarts = new Map();
  /** By program, its files at its last restart by nodeup, or at the boot. */
  accounted = new Map();
  repeats = new Map();
  hasServed = false;
  hadAgentAt = -Infinity;
  /** The addresses in the EndpointSlice when nodeup last read it, or had an hour in which to. */
  knownServers = [];
  noApiSince = -Infinity;
  /** When it had last been without an API server that it could use for two minutes. */
  outageAt = -Infinity;
  /** The operator has run `nodeup renew`, or has brought a change with a reload or a boot. */
  isAsked = false;
  isRenewRequested = false;
  hadWrongClock = false;
  /** When the certificates expire that were last counted as renewed. */
  renewedExpiry;
  /** One of nodeup's certificates was about to expire during this round of restarts. */
  wasUrgent = false;
  /** The versions of the store's objects that nodeup must take up. */
  expected;
}

/** Judges each thing that nodeup does, at the moment that it does it. */
export class Rules {
  #cluster;
  #boots = new Map();
  #lossAt = -Infinity;

  constructor(cluster) {
    this.#cluster = cluster;
  }

  bootOf(instance) {
    return this.#boots.get(instance);
  }

  beforeBoot(instance) {
    const boot = new Boot();
    for (const name of Object.keys(PROGRAMS)) boot.accounted.set(name, instance.host.filesOf(name));
    this.#boots.set(instance, boot);
  }

  /** Each start of the agent reads the store, as a reload does. */
  afterAgentStart(instance) {
    const { store } = this.#cluster;
    const boot = this.bootOf(instance);
    if (!store.outage) boot.expected = { ...store.versions };
    boot.isAsked ||= missingObjects(instance, store.versions).length > 0;
  }

  /** Nothing is left to do on the instance, so what has happened to it so far excuses nothing more. */
  atRest(instance) {
    const boot = this.bootOf(instance);
    boot.isAsked &&= missingObjects(instance, this.#cluster.store.versions).length > 0;
    boot.isRenewRequested = boot.hadWrongClock = boot.wasUrgent = false;
    boot.repeats.clear();
    instance.host.forgetExcuses();
    instance.isDisturbed = false;
  }

  afterCalmHour() {
    const { instances, api } = this.#cluster;
    for (const one of instances) if (one.isIdle && canUseApi(one, one)) this.bootOf(one).knownServers = api.addresses;
  }

  /** A fault has taken an instance, a pod or the right time away. */
  afterLoss(instance) {
    this.#lossAt = this.#cluster.now();
    if (!instance.isOn) this.bootOf(instance).restarts.clear();
  }

  update() {
    const { instances } = this.#cluster;
    const now = this.#cluster.now();
    for (const instance of instances.filter(({ isOn }) => isOn)) {
      const [boot, { containers }] = [this.bootOf(instance), instance.host];
      boot.hasServed ||= instance.isApiReady || containers.get(ETCD_MAIN)?.isHealthy === true;
      boot.hadWrongClock ||= instance.aheadMs !== 0;
      if (instance.isReady) boot.hadAgentAt = now;
      const servers = instances.filter((other) => other === instance || boot.knownServers.includes(other.address));
      if (now - boot.noApiSince > OUTAGE_MS) boot.outageAt = now;
      boot.noApiSince = servers.some((server) => canUseApi(instance, server)) ? undefined : (boot.noApiSince ?? now);

      for (const [name, restart] of boot.restarts) {
        const next = containers.get(name);
        const hasEnded = next !== restart.ended;
        if (next && hasEnded && !next.crashes && (next.isHealthy || !restart.mustBeHealthy)) boot.restarts.delete(name);
        const hasLostItsAgent = now - boot.hadAgentAt > LEASE_LOST_MS && instance.isApiReady;
        if (hasLostItsAgent || (hasEnded && !restart.mustRun)) restart.holdsOthersUp = false;
      }
    }
  }

  beforeSigning(instance) {
    const [held, boot] = [certificateOnDisk(instance), this.bootOf(instance)];
    const isDue = !held || endsWithin(held, instance.clock.now(), RENEWAL_MS);
    if (!isDue && !boot.isRenewRequested && !boot.hadWrongClock) instance.violate("renewal repeated", "none is due");
    const isNearItsEnd = held && held.notAfter - this.#cluster.now() <= RENEWAL_MS;
    if (!isNearItsEnd || boot.renewedExpiry === held.notAfter) return;
    boot.renewedExpiry = held.notAfter;
    this.#cluster.renewals.nodeup++;
  }

  /** `containers` is empty for a systemd unit. */
  beforeRestart(instance, what, containers) {
    const cluster = this.#cluster;
    const boot = this.bootOf(instance);
    instance.note(`  nodeup ends ${what}`);
    cluster.stir();
    for (const container of containers) this.#checkNeed(container);
    if (!boot.hasServed) return;

    this.#checkOrder(instance, what, containers);
    const isUrgent = this.#isUrgent(instance, containers);
    if (!isUrgent) this.#checkAlone(instance, what);
    const isChosen = cluster.instances.length === 1 && boot.isAsked;
    if (!isUrgent && !isChosen && cluster.now() - this.#lossAt > UNSEEN_MS)
      for (const container of containers) this.#checkSpare(container);
    // The others cannot know of a restart that had to do without the Lease.
    const holdsOthersUp = cluster.api.lease?.spec.holderIdentity === instance.id;
    for (const ended of containers) {
      const { name, isHealthy, isListening, certificates } = ended;
      const isUsable = [...certificates, certificateOnDisk(instance)].every((certificate) =>
        isValidAt(certificate, instance.clock.now()),
      );
      const mustBeHealthy = boot.restarts.get(name)?.mustBeHealthy ?? (isHealthy && isUsable && name !== CHANNELS);
      const mustRun = mustBeHealthy || (name === CHANNELS && isListening);
      boot.restarts.set(name, { ended, mustBeHealthy, mustRun, holdsOthersUp, since: cluster.now() });
    }
  }

  /** nodeup has told a container to end that was ending anyway. That harms nothing, but counts as a restart. */
  afterLateKill(ended) {
    const { restarts, hasServed } = this.bootOf(ended.instance);
    if (hasServed && !restarts.has(ended.name))
      restarts.set(ended.name, { ended, mustBeHealthy: false, since: this.#cluster.now() });
  }

  /** By the instance's own clock. An etcd has a deadline of its own, and all else has that of nodeup's certificates. */
  #isUrgent(instance, [container]) {
    const isEtcd = ETCDS.includes(container?.name);
    const isUrgent = certificatesInUse(instance)
      .filter(({ name }) => (isEtcd ? name === container.name : !ETCDS.includes(name)))
      .some((certificate) => endsWithin(certificate, instance.clock.now(), URGENT_MS));
    return isEtcd ? isUrgent : (this.bootOf(instance).wasUrgent ||= isUrgent);
  }

  #checkNeed({ instance, name, files, servingCertificate }) {
    const [boot, { host }] = [this.bootOf(instance), instance];
    const present = host.filesOf(name);
    const hasChanged = !isSame(present, files) || !isSame(present, boot.accounted.get(name));
    boot.accounted.set(name, present);
    const isDue = endsWithin(servingCertificate ?? {}, instance.clock.now(), RENEWAL_MS) || boot.hadWrongClock;
    if (ETCDS.includes(name) && servingCertificate.notAfter - this.#cluster.now() <= RENEWAL_MS)
      this.#cluster.renewals.etcd++;
    if (hasChanged || (ETCDS.includes(name) && isDue)) return;
    boot.repeats.set(name, (boot.repeats.get(name) ?? 0) + 1);
    if (boot.repeats.get(name) > host.excuses) instance.violate("restart repeated", name);
  }

  #checkAlone(instance, what) {
    const cluster = this.#cluster;
    if (cluster.now() - this.bootOf(instance).outageAt < UNSEEN_MS) return;
    if (cluster.instances.length > 1 && cluster.api.lease?.spec.holderIdentity !== instance.id)
      instance.violate("two at once", `ends ${what} without the Lease`);
    for (const other of cluster.instances.filter((one) => one !== instance))
      for (const [name, { holdsOthersUp }] of this.bootOf(other).restarts)
        if (holdsOthersUp) instance.violate("two at once", `ends ${what} while ${other.name} restarts ${name}`);
  }

  /** An instance gives its API server and etcd 7 minutes to come back before it goes on. */
  #checkOrder(instance, what, [container]) {
    for (const [name, { ended, mustBeHealthy, since }] of this.bootOf(instance).restarts) {
      // To replace a pod whose old container is still draining is part of the same restart.
      const { containers } = instance.host;
      const { pod, manifest } = PROGRAMS[name];
      const isReplaced = containers.get(name) === ended && ended.files[manifest] !== instance.disk.text(manifest);
      if (isReplaced && PROGRAMS[container?.name]?.pod === pod) continue;
      const isAwaited = mustBeHealthy && (name === API || ETCDS.includes(name));
      if (isAwaited && this.#cluster.now() - since < UNHEALTHY_MS)
        instance.violate("one at a time", `ends ${what} during the restart of ${name}`);
    }
  }

  #checkSpare({ instance, name, isHealthy }) {
    const cluster = this.#cluster;
    if (!isHealthy) return;
    const etcd = cluster.etcd[name];
    const others = etcd?.members.filter((member) => member.instance !== instance && member.isHealthy);
    if (etcd && !etcd.isQuorum(others.length)) instance.violate("quorum", `ends ${name}, with ${others.length} left`);
    const isLast = instance.isApiReady && !cluster.instances.some((other) => other !== instance && servesApi(other));
    if ((name === API || name === ETCD_MAIN) && isLast) instance.violate("last API server", `ends ${name}`);
  }
}

/** Whether a client whose clock is right can use its API server. */
export function servesApi({ isApiReady, host, cluster }) {
  return isApiReady && isValidAt(host.containers.get(API).servingCertificate, cluster.now());
}

function canUseApi(client, { isApiReady, host, clock }) {
  const isTrusted = isApiReady && isValidAt(host.containers.get(API).servingCertificate, client.clock.now());
  return isTrusted && isValidAt(certificateOnDisk(client), clock.now());
}
