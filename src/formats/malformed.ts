/** Bytes that are not what their format requires. Only the caller knows which file they came from. */
export class MalformedData extends Error {}
