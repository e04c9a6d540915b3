import fc from "fast-check";
import { expect, test } from "vitest";
import { countBehind } from "../../src/production/transactions-behind.ts";

const moment = fc.integer({ min: 0, max: 100 });
const transactions = fc.array(fc.record({ begins: moment, lasts: moment, commits: fc.boolean() }), { maxLength: 30 });
const firstXid = fc.oneof(fc.constant(700n), fc.bigInt({ min: 5n * 2n ** 32n - 30n, max: 5n * 2n ** 32n - 1n }));

test("the count is the commits between the archive's end and the question, also across an epoch", () => {
  const property = fc.property(
    transactions,
    firstXid,
    moment,
    moment,
    moment,
    (drawn, first, listedAt, since, askedAt) => {
      let next = first;
      const take = () => {
        while (next % 2n ** 32n < 3n) next++;
        return next++;
      };
      const all = drawn
        .toSorted((a, b) => a.begins - b.begins)
        .map(({ begins, lasts, commits }) => ({ xid: take(), begins, ends: begins + lasts, commits }));
      const short = ({ xid }) => Number(xid % 2n ** 32n);
      const archiveEnds = listedAt + since;
      const archived = {
        nextXid: short(all.find(({ begins }) => begins > listedAt) ?? { xid: take() }),
        open: all.filter(({ begins, ends }) => begins <= listedAt && ends > listedAt).map(short),
        ended: new Set(all.filter(({ ends }) => ends > listedAt && ends <= archiveEnds).map(short)),
      };
      const xmax = (all.findLast(({ ends }) => ends <= askedAt)?.xid ?? first - 1n) + 1n;
      const uncommitted = all.filter(({ xid, ends, commits }) => xid < xmax && (ends > askedAt || !commits));
      const lost = all.filter(({ ends, commits }) => commits && ends > archiveEnds && ends <= askedAt);
      expect(countBehind({ xmax, uncommitted: new Set(uncommitted.map(({ xid }) => xid)) }, archived)).toBe(
        lost.length,
      );
    },
  );
  fc.assert(property, { seed: 28, numRuns: 2000 });
});
