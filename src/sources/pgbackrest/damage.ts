/**
 * pgBackRest's statuses do not tell whose fault a failure is: FormatError (29) also comes from HTTP and credentials,
 * CryptoError (95) from TLS, and FileMissingError (55) from a token file. These words come only from stored bytes.
 */
const STORED_DAMAGE = [
  /unexpected eof in compressed data|(?:zst|lz4|bz2) error|zlib threw error/,
  /cipher header (?:invalid|missing)|unable to (?:flush|process cipher)/,
  /actual checksum|invalid checksum|outside of section|missing '=' in key\/value|key is zero-length/,
  /unable to open (?:missing )?file '[^']*\/(?:backup|archive)\/[^']*'(?: for read$|: No such file)/m,
  /and manifest label '.*' do not match/,
];
/** With a local repository there is no network or credential to fail, so the kind of error is enough. */
const DAMAGE_KINDS =
  /\[0(?:26|29|55|75|76|95|99)\]|^\[(?:Checksum|Format|JsonFormat|Crypto|FileMissing)Error\]|unexpected eof/;
const LOST_CONNECTION =
  /HTTP|TLS|terminated unexpectedly|eof while reading line|timeout after|(?:Protocol|Service|HostConnect|Kernel)Error/;

/** `complaint` is all that pgBackRest said, so that a retry which failed for another reason is seen too. */
export function provesDamage(complaint: string, isLocal: boolean): boolean {
  if (LOST_CONNECTION.test(complaint.replace(/'[^'\n]*'/g, ""))) return false;
  return STORED_DAMAGE.some((words) => words.test(complaint)) || (isLocal && DAMAGE_KINDS.test(complaint));
}
