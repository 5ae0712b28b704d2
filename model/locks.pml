/*
 * One lock, two clients, and a primary with REPLICAS replicas that suffers one fault. README.md explains the protocol.
 * Each WITHOUT_ macro takes one safeguard out. Time goes in ticks, and the durations matter only in their order.
 */
#define FIRST_USE 1 /* the wait at a server that seems new */
#define HEARTBEAT 2 /* the most between two heartbeats of a holder, a reconnect included */
#define GRACE 3
#define LEASE 4
#define LAST_TICK 8
#define GRANTS (REPLICAS == 0 -> 3 : 2)
#define SERVERS (1 + REPLICAS)

/* PROPERTIES is a sum of these. */
#define EXCLUSION 1
#define RISING_TOKENS 2
#define KEPT 4
#define check(property, holds) assert(holds || mistaken || !((PROPERTIES) & property))

#define max(a, b) ((a) > (b) -> (a) : (b))

/* A lock's key, or the ledger's note of it. A token of 0 means that there is none. */
typedef Entry { byte token, expiry }

typedef Data {
  Entry key;
  /* The rest is the ledger. An incarnation of 0 means that there is none. */
  Entry note;
  byte incarnation, counter, graceEnd, writtenAt;
  bool unreleased
}

/* The last element is a snapshot of server 0. */
Data data[SERVERS + 1];
/* A server gets a new incarnation when it restarts or is promoted. Its clock is `now` plus its offset. */
byte incarnation[SERVERS], offset[SERVERS];
/* Whether it is a replica that is connected to server 0. */
bool linked[SERVERS];
/* Whom the Sentinels, the Cluster or the address name as the primary. */
byte elected;
bool evicts, faulted;

mtype = { idle, written, confirmed, holding };
typedef Client {
  mtype state = idle;
  byte server, token, validUntil, checkedAt;
  bool hasMemory
}
Client client[2];

byte now, grants, lastToken;
/* A client took an emptied server for a new one. It is the one case in which no property is promised. */
bool mistaken;

#define clock(s) (now + offset[s])
#define isLive(entry, s) (entry.token != 0 && entry.expiry > clock(s))
#define isValid(c) (client[c].state == holding && now < client[c].validUntil)
#define isDue(c) (isValid(c) && now >= client[c].checkedAt + HEARTBEAT)
#define me client[_pid - 1]
#define here data[me.server]

inline set(entry, newToken, newExpiry) { entry.token = newToken; entry.expiry = newExpiry }

inline copy(to, from) {
  set(to.key, from.key.token, from.key.expiry);
  set(to.note, from.note.token, from.note.expiry);
  to.incarnation = from.incarnation; to.counter = from.counter; to.graceEnd = from.graceEnd;
  to.writtenAt = from.writtenAt; to.unreleased = from.unreleased
}

inline dropLedger(d) {
  set(d.note, 0, 0);
  d.incarnation = 0; d.counter = 0; d.graceEnd = 0; d.writtenAt = 0; d.unreleased = false
}

inline startGrace(ticks) {
  here.incarnation = incarnation[me.server];
  here.unreleased = false;
  here.graceEnd = max(here.graceEnd, clock(me.server) + ticks)
}

/* How every script begins: may this server have forgotten a lease? */
inline checkServer() {
  if
#ifndef WITHOUT_MEMORY
  :: here.incarnation == 0 && me.hasMemory -> startGrace(GRACE)
#endif
#ifndef WITHOUT_INCARNATION
  :: here.incarnation != 0 && here.incarnation != incarnation[me.server] -> startGrace(GRACE)
#endif
#ifndef WITHOUT_SILENCE
  /* Holders write at every heartbeat. So they have all died, or the clock has stepped and their keys have expired. */
  :: here.unreleased && clock(me.server) > here.writtenAt + HEARTBEAT -> startGrace(GRACE)
#endif
  :: else
  fi;
  if
  :: here.incarnation == 0 -> startGrace(FIRST_USE); mistaken = faulted && !me.hasMemory
  :: else
  fi;
  me.hasMemory = true
}

inline store(expiry) {
  set(here.key, me.token, expiry);
#ifndef WITHOUT_NOTES
  if :: evicts -> set(here.note, me.token, expiry) :: else fi;
#endif
  here.counter = max(here.counter, me.token);
  here.writtenAt = clock(me.server);
  here.unreleased = true
}

/* A write counts once every replica has it, or else on the word of whoever picks the primary. */
inline confirm(ok) {
  acks = 0;
  for (r : 0 .. REPLICAS) {
    if :: me.server == 0 && linked[r] -> copy(data[r], data[0]); acks++ :: else fi
  }
#if defined(WITHOUT_WORD)
  ok = true;
#elif defined(WITHOUT_EVERY_REPLICA)
  ok = acks > 0 || me.server == elected;
#else
  ok = acks == REPLICAS || me.server == elected;
#endif
  acks = 0; r = 0
}

inline forget() { me.state = idle; me.token = 0; me.validUntil = 0; me.checkedAt = 0 }

inline attempt() {
  checkServer();
  if
  :: isLive(here.key, me.server) || isLive(here.note, me.server)
#ifndef WITHOUT_GRACE
  :: clock(me.server) < here.graceEnd
#endif
  :: else ->
    /* Fewer tokens are issued in a tick than the clock advances by. */
#ifdef WITHOUT_CLOCK_IN_TOKENS
    me.token = here.counter + 1;
#else
    me.token = max(here.counter + 1, (GRANTS + 1) * clock(me.server));
#endif
    store(clock(me.server) + LEASE);
    me.state = written; me.validUntil = now + LEASE; me.checkedAt = now;
    grants++
  fi
}

inline enter() {
  if
  :: now >= me.validUntil -> forget()
#ifndef WITHOUT_FRESH_REPLY
  /* A whole grace period may have passed since the grant, with no heartbeat. */
  :: now > me.checkedAt + HEARTBEAT -> forget()
#endif
  :: else ->
    me.state = holding;
    check(EXCLUSION, !isValid(2 - _pid));
    check(RISING_TOKENS, me.token > lastToken);
    lastToken = me.token
  fi
}

/* Renews the lease until `end`, or reclaims it. A fixed lease keeps its end. */
inline heartbeat(end) {
  checkServer();
  if
  :: isLive(here.key, me.server) -> ok = here.key.token == me.token
  :: else -> ok = isLive(here.note, me.server) && here.note.token == me.token
  fi;
#if defined(WITHOUT_HIGHER_TOKEN_WINS)
  ok = ok || clock(me.server) < here.graceEnd && !isLive(here.key, me.server);
#elif !defined(WITHOUT_RECLAIM)
  /* A snapshot or a replica may bring back the key of an earlier holder. */
  ok = ok || clock(me.server) < here.graceEnd && here.key.token <= me.token;
#endif
  if
  :: ok ->
    store(clock(me.server) + end - now);
    confirm(ok);
    if :: ok -> me.validUntil = end; me.checkedAt = now :: else fi
  :: !ok && me.server == elected -> check(KEPT, false); forget()
  :: else
  fi;
  ok = false
}

inline release() {
  if :: here.key.token == me.token -> set(here.key, 0, 0); here.unreleased = false :: else fi;
  if :: here.note.token == me.token -> set(here.note, 0, 0) :: else fi;
  forget()
}

proctype Process() {
  byte acks, r;
  bool ok;
  end: do
  :: d_step { me.state == idle && grants < GRANTS -> attempt() }
  :: d_step { me.state == written -> confirm(ok); if :: ok -> me.state = confirmed :: else -> forget() fi; ok = false }
  :: d_step { me.state == confirmed -> enter() }
  :: d_step { isValid(_pid - 1) -> heartbeat(now + LEASE) }
  :: d_step { isValid(_pid - 1) -> heartbeat(me.validUntil) }
  :: d_step { me.state == holding -> release() }
  /* A client may go on using a deposed primary for as long as that seems to work. */
  :: d_step { me.state != written && me.server != elected -> me.server = elected }
  od
}

/* Time and the faults. */
init {
  byte s;
  bool hasSnapshot;
  atomic {
    /* The replicas' clocks are a tick behind. */
    for (s : 0 .. REPLICAS) { incarnation[s] = 1 + s; linked[s] = s > 0; offset[s] = (s == 0) }
    s = 0;
    if :: evicts = (REPLICAS == 0) :: evicts = false fi;
    run Process(); run Process()
  }
  end: do
  /* A holder that misses its heartbeats would be a second fault. */
  :: d_step { now < LAST_TICK && !isDue(0) && !isDue(1) -> now++ }
#if REPLICAS == 0
  :: d_step { !faulted && !hasSnapshot -> copy(data[SERVERS], data[0]); hasSnapshot = true }
  :: atomic {
      !faulted -> faulted = true;
      if
      :: hasSnapshot -> copy(data[0], data[SERVERS]); incarnation[0] = 9
      :: else ->
        if
        :: evicts -> set(data[0].key, 0, 0)
        :: evicts -> dropLedger(data[0])
        :: set(data[0].key, 0, 0); dropLedger(data[0]) /* a flush, or a restart with no data */
        :: offset[0] = offset[0] + HEARTBEAT + 1
        :: offset[0] = offset[0] + LEASE
        fi
      fi;
      set(data[SERVERS].key, 0, 0); dropLedger(data[SERVERS]); hasSnapshot = false
    }
#else
  /* Replica 1 leaves for maintenance, which does not count as the fault. It may still be the one that is promoted. */
  :: d_step { linked[1] -> linked[1] = false }
  :: d_step { !faulted -> faulted = true; linked[1] = false; elected = 1 }
#endif
  od
}
