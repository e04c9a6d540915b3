/** The drill file's keys for where results go. */
export const publishKeys = {};
