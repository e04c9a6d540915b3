/** The report's keys that only bisect and salvage fill. */
export const incidentKeys = {};
