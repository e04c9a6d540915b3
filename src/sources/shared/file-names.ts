/** What a filesystem or a NAS keeps for itself, often unreadable. */
export const NOT_OURS = /^(?:lost\+found$|[.@#])/;

/** A checksum, a marker or a note that is named after another file. */
export const SIDE_FILE =
  /[._-](?:done|ready|ok|log|txt|json|summary|md5|sha\d*|crc\d*c?|xxh\d*|b[23]|c(?:hec)?k|sum|sig)(?:sums?)?(?:\.|$)/i;

/** How archivers, uploaders and rsync name a file until it is whole. */
export const TEMPORARY = /^[.~]|~$|(?:^|[._-])(?:te?mp|part|filepart|new|lock|inprogress|uploading)(?:[._-]|\d*$)/i;
