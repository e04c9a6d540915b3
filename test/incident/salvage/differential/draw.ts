const KEYS = {
  int: (n) => `${n}`,
  bigint: (n) => `${n}::bigint`,
  text: (n) => `'key ${n}'`,
  uuid: (n) => `md5('${n}')::uuid`,
  "numeric(6, 1)": (n) => `${n}`,
  numeric: (n) => `${n}`,
};

/**
 * Each gives few values, so that edits often return to an earlier one. The long texts are compressed, or go to TOAST.
 * There each is new, but many have the length of another.
 */
const VALUES = [
  ["int2", (n) => `${n}`],
  ["int8", (n) => `${n}`],
  ["bool", (n) => `${n % 2 === 0}`],
  ["timestamptz", (n) => `'2020-01-0${n + 1}Z'`],
  ["int[]", (n) => `array[${n}, null]`],
  ["text", (n) => `repeat('x', ${n * 70})`],
  ["text", (n) => `repeat('${n}', 3000)`],
  ["text", (n, serial) => `(select string_agg(md5(g || '.${serial}'), '') from generate_series(1, ${100 + n}) g)`],
];

const FIRST_IDS = [1, 2, 3, 4, 5, 6];

/** One random schema, and statements for it. A child's number is unique where it is called `once`. */
export class DrawnCase {
  ids = [...FIRST_IDS];
  values = 0;

  constructor(
    readonly schema,
    readonly random,
  ) {
    this.keyType = random.pick(Object.keys(KEYS));
    this.isCounted = random.chance(0.5);
    this.code = random.pick(["code", "once"]);
    this.key = KEYS[this.keyType];
    const columns = () => ["a", "b", "c"].map((name) => ({ name, type: random.pick(VALUES) }));
    this.columns = { parent: columns(), child: columns(), plain: columns() };
  }

  setUp() {
    const { schema, random } = this;
    const action = random.pick(["cascade", "set null", "no action"]);
    const extras = {
      parent: "children int not null default 0",
      child: `parent ${this.keyType} references ${schema}.parent on delete ${action} on update cascade, ${this.code} int ${this.code === "once" ? "unique" : ""}`,
      plain: "note text",
    };
    const counter = `create function ${schema}.count() returns trigger language plpgsql as $$ begin
        -- A parent that changes its key takes its count along.
        if tg_op = 'UPDATE' and (old.parent = new.parent or old.parent not in (select id from ${schema}.parent)) then return null; end if;
        update ${schema}.parent set children = children - 1 where id = old.parent;
        update ${schema}.parent set children = children + 1 where id = new.parent;
        return null; end $$;
      create trigger count after insert or delete or update of parent on ${schema}.child for each row execute function ${schema}.count()`;
    return [
      `create schema ${schema}`,
      ...Object.keys(extras).map((table) => this.create(table, extras[table])),
      ...(this.isCounted ? [counter] : []),
      ...Object.keys(extras).flatMap((table) => FIRST_IDS.map((id) => this.insert(table, id))),
    ].join(";\n");
  }

  create(table, extras) {
    const { random } = this;
    const name = `${this.schema}.${table}`;
    const columns = this.columns[table].map(({ name, type: [type] }) => `${name} ${type}`);
    columns.splice(random.between(0, 3), 0, `id ${this.keyType} primary key`);
    const isPartitioned = table === "plain" && random.chance(0.4);
    // A partition that is made after a column was dropped numbers its columns differently.
    const partitions = [0, 1].map(
      (n) => `create table ${name}_${n} partition of ${name} for values with (modulus 2, remainder ${n})`,
    );
    return [
      `create table ${name}(old int2, ${columns}, ${extras}, life int default nextval('life')) ${isPartitioned ? "partition by hash (id)" : ""}`,
      ...(random.chance(0.5) ? [`alter table ${name} drop old`] : []),
      ...(isPartitioned ? partitions : []),
      `create trigger audit after insert or update or delete on ${name} for each row execute function audit('${name}')`,
    ].join(";\n");
  }

  value({ type: [, spell] }) {
    return this.random.chance(0.15) ? "null" : spell(this.random.between(0, 3), this.values++);
  }

  insert(table, id) {
    const values = Object.fromEntries(this.columns[table].map((column) => [column.name, this.value(column)]));
    if (table === "child") Object.assign(values, { parent: this.key(this.random.pick(FIRST_IDS)), [this.code]: id });
    // An equal key may have other bytes.
    const key = this.keyType === "numeric" ? id.toFixed(this.random.between(0, 2)) : this.key(id);
    return `insert into ${this.schema}.${table}(id, ${Object.keys(values)}) values (${key}, ${Object.values(values)})`;
  }

  freshId() {
    this.ids.push(this.ids.length + 1);
    return this.ids.length;
  }

  statement(isBad) {
    const { random, key } = this;
    const table = random.pick(["parent", "child", "plain", "plain"]);
    const name = `${this.schema}.${table}`;
    const anyId = () => random.pick(this.ids);
    const newId = () => (random.chance(isBad ? 0.5 : 0.2) ? this.freshId() : anyId());
    const some = `id in (${Array.from({ length: random.between(1, 4) }, () => key(anyId()))})`;
    const setting = (column) => `${column.name} = ${this.value(column)}`;
    const [first, second] = this.columns[table].toSpliced(random.between(0, 2), 1);
    const reused = newId();
    const kinds = {
      edit: `update ${name} set ${setting(random.pick(this.columns[table]))} where ${some}`,
      editTwo: `update ${name} set ${setting(first)}, ${setting(second)} where ${some}`,
      save: `update ${name} set id = id where ${some}`,
      remove: `delete from ${name} where ${some}`,
      add: this.insert(table, reused),
      addAndRemove: `${this.insert(table, reused)}; delete from ${name} where id = ${key(reused)}`,
      replace: `delete from ${name} where id = ${key(reused)}; ${this.insert(table, reused)}`,
      rekey: `update ${name} set id = ${key(reused)} where id = ${key(anyId())}`,
      handDown: `update ${name} set id = ${key(this.ids.length + 1)} where id = ${key(reused)};
        update ${name} set id = ${key(reused)} where id = ${key(anyId())}`,
      adopt: `update ${this.schema}.child set parent = ${key(anyId())}, ${this.code} = ${anyId()} where id = ${key(anyId())}`,
      rollBack: `delete from ${name}; raise exception 'never mind'`,
    };
    const weights = {
      edit: 8,
      editTwo: 3,
      save: 1,
      remove: isBad ? 5 : 1,
      add: 2,
      addAndRemove: 1,
      replace: 1,
      rekey: 1,
      handDown: 1,
      adopt: 1,
      rollBack: 1,
    };
    return `do $$ begin ${kinds[random.weighted(weights)]}; exception when integrity_constraint_violation or raise_exception or lock_not_available then end $$`;
  }

  /** Between transactions: whatever moves rows about, or puts whole pages into the WAL. */
  upkeep() {
    const name = `${this.schema}.${this.random.pick(["parent", "child", "plain"])}`;
    const kind = this.random.weighted({ nothing: 12, vacuum: 3, rewrite: 1, addColumn: 1 });
    const addColumn = `alter table ${name} add if not exists added int`;
    const sql = { vacuum: `vacuum ${name}`, rewrite: `vacuum full ${name}`, addColumn }[kind];
    return sql ? [{ table: name, sql }] : [];
  }
}
