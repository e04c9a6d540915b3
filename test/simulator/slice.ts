/** The seeds that `npm run test:all` plays. Between them they have every operation, backup format and kind of target. */
export const SLICE = [67, 68, 106, 397, 812, 2851];
