import { isDeepStrictEqual as same } from "node:util";

/** Salvage does not see unlogged tables, so this one keeps every write. `life` tells a row from others with its key. */
export const AUDIT = `create sequence life;
  create unlogged table audit(n serial, xid int8 default txid_current(), name text, was jsonb, became jsonb);
  create function audit() returns trigger language plpgsql as $$ begin
    insert into public.audit(name, was, became) values (tg_argv[0], to_jsonb(old), to_jsonb(new)); return null; end $$`;

const EXISTS = "(the row)";
const cell = (row, column) => (column === EXISTS ? Boolean(row) : (row?.[column] ?? null));
const parentTable = (name) => name.replace(/child$/, "parent");

function wrote({ was, became, isBad }, column) {
  if (!was || !became) return true;
  if (column === EXISTS) return false;
  return !same(cell(was, column), cell(became, column)) || (!isBad && same(was, became));
}

/** The manual counts a TOASTed value of the same length as the same value. */
function mayBeUnchanged({ was, became }) {
  const isAlike = (one, other) => same(one, other) || (one?.length > 2000 && one.length === other?.length);
  return Object.keys(became).every((column) => isAlike(cell(was, column), cell(became, column)));
}

/** One row from its insert to its delete, whatever keys it had. */
class Life {
  writes = [];

  constructor(
    readonly name,
    readonly latest,
    readonly patched,
  ) {}

  get sinceDamage() {
    const first = this.writes.findIndex(({ isBad }) => isBad);
    return first < 0 ? [] : this.writes.slice(first);
  }

  get innocent() {
    return this.sinceDamage.filter(({ isBad }) => !isBad);
  }

  get wasMadeByCulprit() {
    return this.sinceDamage.length > 0 && !this.sinceDamage[0].was;
  }

  get keys() {
    return [...new Set(this.sinceDamage.flatMap(({ was, became }) => [was?.id ?? [], became?.id ?? []].flat()))];
  }

  /** The column as it should be: as before the culprits' writes that no innocent write of it followed. */
  rightValue(column) {
    const own = this.writes.filter((write) => wrote(write, column));
    const damage = own[own.findLastIndex(({ isBad }) => !isBad) + 1];
    return cell(damage ? damage.was : this.latest, column);
  }

  get shouldExist() {
    const { innocent, latest } = this;
    if (!this.wasMadeByCulprit || innocent.length === 0) return this.rightValue(EXISTS);
    // If the damage made a row and removed it again, a save of the same values in between has lost nothing.
    return Boolean(latest) || (this.writes.at(-1).isBad && innocent.some(({ was, became }) => !same(was, became)));
  }

  /** The whole row as it should be. */
  get right() {
    if (!this.shouldExist) return undefined;
    const { was, became } = this.writes.at(-1);
    if (this.wasMadeByCulprit) return this.latest ?? was;
    const columns = Object.keys(this.patched ?? became ?? was);
    return Object.fromEntries(columns.map((column) => [column, this.rightValue(column)]));
  }
}

/** What really happened, and what the patch made of it. `commits` has the ids of the transactions, as they committed. */
class History {
  constructor({ audit, culprits, commits, latest, patched, conflicts, rewrittenTwice, hiddenWork }) {
    Object.assign(this, { conflicts, rewrittenTwice, hiddenWork, patched });
    const lives = new Map();
    for (const { n, xid, name, was, became } of audit) {
      const { life: id } = was ?? became;
      const life =
        lives.get(id) ?? new Life(name, ...[latest, patched].map((rows) => rows.find((row) => row.life === id)));
      lives.set(id, Object.assign(life, { id }));
      // A row that changes partition is audited as deleted and inserted, which is one update.
      if (!was && life.writes.length > 0) life.writes.at(-1).became = became;
      else life.writes.push({ n, turn: commits.indexOf(xid), was, became, isBad: culprits.includes(xid) });
    }
    this.lives = [...lives.values()];
    this.stuck = this.findStuck();
  }

  livesIn(table) {
    return this.lives.filter(({ name }) => name === table);
  }

  /** Each write by which a row took this key, in order. */
  arrivalsAt(table, key) {
    return this.livesIn(table)
      .flatMap((life) => life.writes.map((write) => ({ ...write, life })))
      .filter(({ was, became }) => became?.id === key && was?.id !== key)
      .sort((a, b) => a.n - b.n);
  }

  usedSince(table, key, { turn }) {
    return this.arrivalsAt(table, key).some((write) => !write.isBad && write.turn > turn);
  }

  /** The row that a child's reference meant, when the damage to the child began. */
  parentOf(life, key) {
    return this.arrivalsAt(parentTable(life.name), key).findLast(({ n }) => n < life.sinceDamage[0].n)?.life;
  }

  listingsOf(life) {
    // A key has one line, and that shows the row which had the key before the damage.
    const isOurs = (row) => row.life === life.id || (life.wasMadeByCulprit && life.keys.includes(row.id));
    return this.conflicts.filter(
      ({ table, before, after }) =>
        table === life.name && [before, after].some((row) => row && isOurs(JSON.parse(row))),
    );
  }

  /** The rows that the manual lets salvage leave. A constraint counts only if it follows from a row that later work holds. */
  findStuck() {
    const damaged = this.lives.filter(({ sinceDamage }) => sinceDamage.length > 0);
    const stuck = new Set(damaged.filter((life) => this.isHeldByLaterWork(life)));
    const undone = new Map(this.lives.map((life) => [life, life.right]));
    for (;;) {
      const stateOf = (life) => (stuck.has(life) ? life.patched : undone.get(life));
      const more = damaged.filter((life) => !stuck.has(life) && this.breaksRule(life, stateOf, stuck));
      if (more.length === 0) return stuck;
      for (const life of more) stuck.add(life);
    }
  }

  isHeldByLaterWork(life) {
    const { name, innocent, sinceDamage, keys } = life;
    const lastBad = sinceDamage.findLast(({ isBad }) => isBad);
    const takesWholeRow = (write) =>
      !write.became || write.was.id !== write.became.id || mayBeUnchanged(write) || write.n < lastBad.n;
    const parent = life.right?.parent;
    return (
      innocent.some(takesWholeRow) ||
      (innocent.length > 0 &&
        (life.wasMadeByCulprit ||
          (this.rewrittenTwice.has(name) && this.hiddenWork.includes(name)) ||
          this.sharingKeys(life).length > 0)) ||
      keys.some((key) => this.usedSince(name, key, sinceDamage[0])) ||
      (Boolean(parent) && parent !== life.latest?.parent && this.usedSince(parentTable(name), parent, sinceDamage[0]))
    );
  }

  sharingKeys(life) {
    return this.livesIn(life.name).filter(
      (other) => other !== life && other.keys.some((key) => life.keys.includes(key)),
    );
  }

  breaksRule(life, stateOf, stuck) {
    const { name, latest } = life;
    const row = stateOf(life);
    const rowsIn = (table) => this.livesIn(table).flatMap((each) => (each === life ? [] : (stateOf(each) ?? [])));
    if (this.sharingKeys(life).some((other) => stuck.has(other))) return true;
    if (row && rowsIn(name).some(({ id, once }) => id === row.id || (once != null && once === row.once))) return true;
    if (row?.parent && row.parent !== latest?.parent) {
      const meant = this.parentOf(life, row.parent);
      if (!meant || stateOf(meant)?.id !== row.parent) return true;
    }
    if (row?.parent && !rowsIn(parentTable(name)).some(({ id }) => id === row.parent)) return true;
    const givesUpKey = name.endsWith(".parent") && latest && latest.id !== row?.id;
    return givesUpKey && rowsIn(name.replace(/parent$/, "child")).some(({ parent }) => parent === latest.id);
  }

  *faultsOf(life) {
    const { name, latest, patched, sinceDamage, shouldExist, wasMadeByCulprit } = life;
    if (this.patched.filter((row) => row.life === life.id).length > 1) yield "it is there twice";
    if (sinceDamage.length === 0) {
      if (!same(latest, patched)) yield "an undamaged row was changed";
      return;
    }
    if (Boolean(patched) !== shouldExist && Boolean(patched) !== Boolean(latest))
      yield "later work's row was removed or revived";
    let isRight = Boolean(patched) === shouldExist;
    for (const column of patched && shouldExist && !wasMadeByCulprit ? Object.keys(patched) : []) {
      if (same(cell(patched, column), life.rightValue(column))) continue;
      isRight = false;
      if (!latest || !same(cell(patched, column), cell(latest, column))) yield `${column} was overwritten`;
    }
    if (wasMadeByCulprit && patched && !same(latest, patched)) yield "a row that the damage made was changed";
    if (!isRight && this.listingsOf(life).length === 0) yield "damage is neither restored nor listed";
    if (!isRight && !this.stuck.has(life)) yield "it could have been restored";

    // The WAL cannot show a reused key in a table that was rewritten twice, and the report must then say so.
    const isHidden = (table) => this.rewrittenTwice.has(table) && this.hiddenWork.includes(name);
    const lastBad = sinceDamage.findLast(({ isBad }) => isBad);
    if (patched && patched.id !== latest?.id && this.usedSince(name, patched.id, lastBad) && !isHidden(name))
      yield "it got its key back although that was used again";
    if (patched?.parent && !latest && !isHidden(parentTable(name))) {
      const isOwnParent = this.parentOf(life, patched.parent)?.patched?.id === patched.parent;
      if (!isOwnParent || this.usedSince(parentTable(name), patched.parent, lastBad))
        yield "it came back under another parent";
    }
  }

  /** Where a trigger counts a parent's children, the count must be true, or the list must say that it may not be. */
  *faultsOfCount(life) {
    const children = this.livesIn(life.name.replace(/parent$/, "child"));
    const isTrue = (side) =>
      !life[side] || life[side].children === children.filter((child) => child[side]?.parent === life[side].id).length;
    if (!isTrue("latest")) yield "the test's own trigger miscounted";
    const isWarned = this.listingsOf(life).some(
      ({ reason }) => reason.includes("children") || same(life.patched, life.latest),
    );
    if (!isTrue("patched") && !isWarned) yield "its count is wrong, and is not listed";
    const isAllRight = [life, ...children, ...this.livesIn(life.name)].every(
      (each) => each.innocent.length === 0 && !this.stuck.has(each),
    );
    if (isAllRight && this.listingsOf(life).length > 0) yield "its count is listed for no reason";
  }
}

/** What is wrong with the patched rows, given every write, the rows before the patch, and the conflicts. */
export function faultsOf({ audit, ...facts }) {
  const schemaOf = ({ name }) => name.split(".")[0];
  return [...new Set(audit.map(schemaOf))].flatMap((schema) =>
    faultsOfCase({ ...facts, audit: audit.filter((write) => schemaOf(write) === schema) }),
  );
}

function faultsOfCase(facts) {
  const history = new History(facts);
  return history.lives.flatMap((life) => {
    const { name, writes, latest, patched } = life;
    const faults = [...history.faultsOf(life), ...(facts.counted.includes(name) ? history.faultsOfCount(life) : [])];
    const listed = faults.length > 0 && history.listingsOf(life).map(({ reason }) => reason);
    return faults.map((fault) => ({ fault, name, listed, writes, latest, patched }));
  });
}
