import type { Physical, PhysicalRecovery } from "../../../recovery/physical/recovery.ts";
import type { Repository } from "../../stages/open.ts";
import type { LedgerBook } from "../book.ts";
import { Examiner } from "../examine.ts";
import { LostWal } from "./lost-wal.ts";
import { Members } from "./members.ts";

/** What each step of one run's work on a window of base backups and WAL is given. */
export interface WindowContext {
  repository: Repository<PhysicalRecovery>;
  book: LedgerBook;
  examiner: Examiner<Physical>;
  members: Members;
  lostWal: LostWal;
}

export function contextFor(repository: Repository<PhysicalRecovery>, book: LedgerBook): WindowContext {
  const members = new Members(repository.recovery.contents.clusters, book);
  const lostWal = new LostWal(book, members, repository.lifecycle.watchdog);
  return { repository, book, examiner: new Examiner(repository, book), members, lostWal };
}
