import { expect, test } from "vitest";
import { formatTime } from "../../../src/core/time.ts";
import { readWhen } from "../../../src/tasks/postmortem/when.ts";

const DEFAULTS = { date: "2027-01-13", zone: "Europe/Moscow" };

test.each([
  "2027-01-13T11:10:00Z",
  "2027-01-13 14:10+03",
  "2027-01-13 14:10:00 +0300 MSK",
  "2027-01-13T14:10:00+03:00[Europe/Moscow]",
  "2027/1/13 6:10 America/New_York",
  "2027-01-13 14:10 UTC+3",
  "2027-01-13 12:10 (CET)",
  "13.01.2027 14:10",
  "13/01/2027 14:10",
  "1/13/2027 2:10:00 PM",
  "13-Jan-2027 11:10 utc",
  "January 13th, 2027 at 3:10am PST",
  "Wed, 13 Jan 2027 11:10:00 GMT",
  "Wed Jan 13 11:10:00 UTC 2027",
  "Wed Jan 13 2027 14:10:00 GMT+0300 (Moscow Standard Time)",
  "14:10 13.01.2027",
  "11:10 UTC",
  "14:10",
  "46400.5902777778",
  "1799838600",
  "1799838600000",
])("%j is read", (written) => {
  expect(formatTime(readWhen(written, DEFAULTS))).toBe("2027-01-13T11:10:00.000000Z");
});

test("midnight and noon on a 12-hour clock", () => {
  const hours = ["12:05 AM", "12:05 PM"].map((clock) => formatTime(readWhen(`${clock} UTC`, DEFAULTS)).slice(11, 16));
  expect(hours).toEqual(["00:05", "12:05"]);
});

test.each([
  ["01/02/2027 14:10 UTC", "day or month could come first"],
  ["13/01/27 14:10 UTC", "four-digit year"],
  ["2027-01-13 14:10", "no time zone"],
  ["14:10 UTC", "no date"],
  ["2027-01-13 14:10 IST", "ambiguous"],
  ["2027-10-31 02:30 Europe/Berlin", "not one instant"],
  ["2027-02-30 14:10 UTC", "not one instant"],
  ["2027-01-13 14:10-14:25", "could be a range"],
  ["after lunch", "not a time"],
])("%j is refused: %s", (written, cause) => {
  expect(() => readWhen(written, {})).toThrow(cause);
});
