/**
 * What the oracle asks. "rows" questions are about which rows there are, "keys" questions about a B-tree's or
 * a BRIN index's keys, and "values" questions about the rest, some through the `index` that they name.
 * Each is asked through every one of its `paths`, and one that is `mustBeEmpty` tests what the schema promises.
 */
const TREE_PATHS = ["heap", "index", "bitmap"];

/** `[table, key, condition]` for each B-tree that the schema or the workload makes. */
const TREES = [
  ["account", "id"],
  ["account", "email"],
  ["account", "balance"],
  ["entry", "id"],
  ["entry", "account"],
  ["entry", "amount"],
  ["entry", "amount", "open"],
  ["document", "id"],
  ["reading_0", "kind"],
  ["reading_1", "kind"],
  ["reading_0", "upper(label)"],
  ["reading_1", "upper(label)"],
  ["place", "id"],
];

const HEAPS = ["account", "entry", "document", "reading_0", "reading_1", "place", "journal"];

/** In `keys`, the copy's own heap says what to look for; its answer takes the place of `$1`. */
function ofTree([table, key, condition = "true"]) {
  const all = `from ${table} where ${condition} and ${key} is not null`;
  const keys = `select array_agg(distinct ${key})::text as keys ${all}`;
  return [
    { about: "rows", sql: `select ctid ${all} order by ${key}`, paths: TREE_PATHS },
    { about: "rows", sql: `select count(*) from (select ${key} ${all} order by 1) k`, paths: ["heap", "index only"] },
    { about: "keys", sql: `select ${key} ${all} order by 1`, paths: ["heap", "index only"] },
    { about: "keys", sql: `select ctid ${all} order by ${key} desc`, paths: ["heap", "index"] },
    { about: "keys", sql: `select ctid ${all} and ${key} = any($1)`, keys, paths: TREE_PATHS },
  ];
}

function ofHeap(table) {
  // A frozen row still shows its xmin, but PostgreSQL no longer keeps the commit log for it.
  const isFrozen = `select t_infomask & 768 = 768 from heap_page_items(get_raw_page('${table}', (t.ctid::text::point)[0]::int))
    where lp = (t.ctid::text::point)[1]`;
  const uncommitted = `select xmin from ${table} t
    where case when pg_xact_status(xmin::text::xid8) <> 'committed' then not (${isFrozen}) end`;
  return [
    { about: "rows", sql: `select ctid from ${table}`, paths: ["heap"] },
    { about: "rows", sql: uncommitted, paths: ["heap"], mustBeEmpty: true },
    { about: "values", sql: `select md5(t::text) from ${table} t`, paths: ["heap"] },
  ];
}

const INDEX_ON = { code: "place_hash", tags: "place_gin", during: "place_gist", path: "place_spgist" };

const OF_OTHER_INDEXES = [
  ["code", "code = any($1)", "select array_agg(code)::text as keys from place"],
  ["tags", "tags && $1", "select array_agg(distinct tag)::text as keys from place, unnest(tags) tag"],
  ["tags", "tags && '{0,3,11,60,300}'"],
  ["during", "during && '(,)'"],
  [
    "during",
    "during @> any($1::int[])",
    "select array_agg(distinct lower(during))::text as keys from place where id % 4 = 0",
  ],
  ["path", "path >= ''"],
  ["path", "path = any($1)", "select array_agg(path)::text as keys from place"],
  ["day", "day >= 0"],
  ["day", "day >= 100"],
  ["day", "day between 40 and 60"],
].map(([column, condition, keys]) => ({
  about: column === "day" ? "keys" : "values",
  index: INDEX_ON[column],
  sql: `select ctid, ${column} from place where ${condition}`,
  keys,
  paths: ["heap", "bitmap"],
}));

const repeated = (table, key) => `select from ${table} group by ${key} having count(*) > 1`;
const PROMISES = [
  ...["account", "entry", "document", "reading_0", "reading_1", "place"].map((table) => repeated(table, "id")),
  repeated("account", "email"),
  "select from entry e where not exists (select from account a where a.id = e.account)",
  "select from account where num_nulls(id, email, balance) > 0",
  "select from entry where num_nulls(id, account, amount, open) > 0",
].map((sql) => ({ about: "values", sql, paths: ["heap"], mustBeEmpty: true }));

export const QUESTIONS = [
  ...HEAPS.flatMap(ofHeap),
  { about: "rows", sql: "select md5(plain) from document", paths: ["heap"] },
  ...TREES.flatMap(ofTree),
  ...OF_OTHER_INDEXES,
  ...PROMISES,
  // Last, since it writes. Only this reads the members of a multixact that merely locked a row.
  { about: "values", sql: "select count(*) from (select from account for update skip locked) a", paths: ["heap"] },
];
