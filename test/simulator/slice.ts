/** The seeds that every test run plays. Between them they have every operation, backup format and kind of target. */
export const SLICE = [101, 105, 108, 110, 112, 122, 128, 129, 161, 162, 181];
