import { copyFile, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Lab } from "../../../support/lab.ts";
import { HOST_MAJOR } from "../../../support/programs.ts";
import { suiteFor } from "../../../support/suites.ts";
import { verifyOn } from "../../support.ts";

const PAGE = 8192;

/** Over 8 MB, so that nothing of it goes to amcheck, with a key in every form that a row can store. */
const VARIED = `
  create type mood as enum ('low', 'high');
  create table varied(gone text, flag bool, id int, small int2, big int8, day date, word text, label name, code uuid,
    amount numeric, list int[], mood mood, long text, padding text) with (fillfactor = 10);
  alter table varied alter word set storage plain;
  insert into varied select repeat('x', g % 200), g % 2 = 0, g, nullif(g % 50, 3) - 25, (g - 2000) * 3000000001,
      case when g > 400 then date '1999-01-01' + g end, repeat('é', g % 90), 'n' || g % 70, md5(g::text)::uuid, g / 7.0,
      array[g, nullif(g % 3, 0)], (enum_range(null::mood))[g % 3], repeat(md5(g::text), g % 400 * (g % 97 = 0)::int), repeat('p', 150)
    from generate_series(1, 3000) g;
  alter table varied drop gone, add added int, add defaulted int default 5;
  create index on varied (flag); create index on varied (small, big desc) include (label); create index on varied (word);
  create index on varied (label, code); create index on varied (amount, list, mood); create index on varied (added);
  create index on varied (big) where flag; create unique index on varied (added, id) include (word);
  create table sparse as select nullif(g % 2, 0)::int2 as a, nullif(g % 3, 0) * -3000000001 as b, nullif(g % 5, 0) as c
    from generate_series(1, 60) g;
  create index on sparse (b); create index on sparse (c);
  create table prefixed(label name unique, word text unique);
  insert into prefixed select repeat('a', g), repeat('a', g) from generate_series(1, 60) g union all values (null, null), (null, null);
  create unique index on prefixed (label desc); create unique index on prefixed (word desc);
  create index on varied using brin (small, day, big, id, added) with (pages_per_range = 1);
  create index varied_long on varied (long); create index varied_defaulted on varied (defaulted);
  create index varied_expression on varied (id, abs(big)); create index varied_text_brin on varied using brin (word);
  create index varied_gin on varied using gin (list);
  update varied set padding = 'hot' where id % 5 = 0; update varied set small = 999, added = 1 where id % 11 = 0;
  delete from varied where id % 13 = 0; begin; update varied set big = 0 where id % 17 = 0; rollback;`;

/** Each is given the file of its twin, whose table differs in one row. */
const TWINNED = {
  plain: "(n)",
  repeated: "(kind)",
  included: "(id) include (n)",
  worded: "(kind, word)",
  partial: "(n) where id < 2000",
  expression: "(abs(n))",
  brin: "using brin (n) with (pages_per_range = 2)",
};
const twin = (name, change) => `
  create table ${name} as select g as id, g + (g = 1500)::int * ${change} as n, g % 3 + (g = 1500)::int * ${change} as kind,
    'w' || g + (g = 1500)::int * ${change} as word from generate_series(1, 3000) g;
  ${Object.entries(TWINNED)
    .map(([index, definition]) => `create index ${name}_${index} on ${name} ${definition}`)
    .join(";")};`;

const LINKED = `
  create table linked as select g * 2 as id, md5(g::text) as word, array[g] as list from generate_series(1, 3000) g;
  create index linked_tree on linked (id); create index linked_spgist on linked using spgist (word);
  create index linked_gin on linked using gin (list); create index linked_gist on linked using gist (int4range(id, id + 1));`;

test.each([...new Set([13, HOST_MAJOR, 18])])(
  "on PostgreSQL %i an index with other keys than its rows, or that leads searches astray, is damage",
  async (major) => {
    const lab = await Lab.create();
    try {
      if (major !== HOST_MAJOR) lab.suite = await suiteFor(major);
      const live = await lab.cluster({ archive: "true", conf: "autovacuum = off" });
      await live.sql(`${VARIED} ${twin("own", 9000)} ${twin("other", 0)} ${LINKED}`);
      const sound = await verifyOn(live, { integrity: "standard" });
      expect(sound.failure).toBeNull();
      expect(sound.assumption("uncompared-indexes").match(/(?<=\.)\w+(?= in )/g)).toEqual([
        ...["linked_gin", "linked_gist", "linked_spgist"],
        ...["varied_defaulted", "varied_expression", "varied_gin", "varied_long", "varied_text_brin"],
      ]);

      const files = await live.sql(`select json_object_agg(relname, pg_relation_filepath(oid)) from pg_class
        where relname ~ '^(own|other|linked)_'`);
      const fileOf = (name) => join(live.dataDir, JSON.parse(files)[name]);
      const change = async (name, edit) => {
        const content = await readFile(fileOf(name));
        edit(content);
        await writeFile(fileOf(name), content);
      };
      await live.stop("fast");
      await lab
        .sh("pg_checksums", "--disable", "-N", live.dataDir)
        .catch((error) => expect(error.message).toContain("already"));
      for (const index of Object.keys(TWINNED)) await copyFile(fileOf(`other_${index}`), fileOf(`own_${index}`));
      for (const name of ["linked_spgist", "linked_gin"]) await change(name, (file) => file.fill(0, PAGE, 2 * PAGE));
      // The root's keys stay in order, but a search for the rows just before its third one goes to the wrong leaf.
      await change("linked_tree", (file) => {
        const root = PAGE * file.readUInt32LE(32);
        const key = root + (file.readUInt16LE(root + 32) & 0x7fff) + 8;
        file.writeInt32LE(file.readInt32LE(key) - 10, key);
      });
      await live.start();

      const { failure, check } = await verifyOn(live, { integrity: "standard" });
      expect(failure.code).toBe("integrity-failed");
      expect(check("integrity: indexes").samples.map((sample) => /\.(\w+) of/.exec(sample)[1])).toEqual([
        ...["linked_gin", "linked_spgist", "linked_tree"],
        ...Object.keys(TWINNED)
          .map((index) => `own_${index}`)
          .sort(),
      ]);
    } finally {
      await lab.close();
    }
  },
);
