// The JSON that `../src/responses` gives. Times are in milliseconds, and within a run they count from its start.

export type Session = { operates: boolean; replay: { isCutOff: boolean; speed: number | null } | null };

export type Totals = Record<
  "add" | "change" | "remove" | "import" | "move" | "forget" | "defer" | "invoke" | "drift",
  number
>;
export type Status = {
  phase: string;
  round: number;
  reasons: string[];
  planned: Totals | null;
  applied: Totals | null;
};
export type Run = {
  id: string;
  stack: string;
  deployment: string;
  mode: "NORMAL" | "DESTROY" | "REFRESH_ONLY";
  planOnly: boolean;
  startedBy: string;
  created: number | null;
  ended: number | null;
  status: Status;
};
export type Stack = { name: string; deployments: { name: string; stateVersion: number; latestRun: Run | null }[] };
export type Catalog = { stacks: Stack[]; runs: Run[]; nextPage: string };

export type ViewResponse<Panel = unknown> = {
  extent: { isLive: boolean; sequence: number; length: number };
  summary: Summary;
  panel: Panel;
  detail: Detail | null;
};
export type Summary = {
  run: Run;
  status: Status;
  sequence: number;
  now: number;
  rounds: Round[];
  round: Round;
  isOver: boolean;
  counts: Record<string, number>;
  doomed: string[];
  hazards: { kind: string; message: string }[];
  errors: number;
  warnings: number;
};
export type Stage = "plan" | "apply";
export type Progress = { steps: number; done: number };
export type Round = Progress & { number: number; stage: Stage; planned: Totals | null; applied: Totals | null };
export type RowRange<Row> = { total: number; first: number; rows: Row[] };

export type Overview = Record<"running" | "held" | "failed" | "deferred", ObjectRow[]> & {
  graph: Block[];
  errors: Diagnostic[];
  outputs: Line[];
};
export type Block = Progress & {
  address: string;
  requires: string[];
  gap: "unknown" | "empty" | null;
  status: string | null;
  planned: Totals | null;
  instanceCount: number;
  instances: Instance[];
};
export type Instance = Progress & {
  kind: "component";
  address: string;
  status: string;
  outcome: string | null;
  action: Action | null;
  planned: Totals | null;
  applied: Totals | null;
  elapsed: number | null;
};

export type Action =
  | "keep"
  | "read"
  | "create"
  | "update"
  | "destroy"
  | "forget"
  | "destroyThenCreate"
  | "createThenDestroy"
  | "createAndForget";
export type Identity = {
  kind: "object";
  label: string;
  component: string;
  address: string;
  deposedKey: string;
  action: Action | null;
  reason: string | null;
  deferred: string | null;
  isTainted: boolean;
  isMoved: boolean;
  isImported: boolean;
  isUndecided: boolean;
  sharedWith: string | null;
  hasDrifted: boolean;
};
export type Operation = {
  verb: string;
  word: string;
  began: number;
  elapsed: number;
  isRunning: boolean;
  failed: boolean;
};
export type WaitReason =
  | { kind: "limit"; pattern: string }
  | { kind: "provisioner"; name: string }
  | { kind: "settle"; settle: number }
  | { kind: "retry"; attempt: number; attempts: number; delay: number; error: string };
export type ObjectRow = Identity & {
  state: string;
  operation: Operation | null;
  outcome: string | null;
  leftovers: string[];
  hold: WaitReason | null;
  lastLine: string | null;
};
export type Planned = Identity & {
  change: { movedFrom: string | null; importId: string | null; lines: Line[] } | null;
  drift: { isGone: boolean; lines: Line[] } | null;
};
export type Detail = ObjectRow & Planned & { provider: string; operations: Operation[]; output: string[] };
export type PlanEntry =
  | Planned
  | { kind: "removal"; label: string; action: Action }
  | { kind: "invocation"; label: string; trigger: string | null; deferred: string | null; config: Line[] }
  | { kind: "unexpanded"; label: string; existing: string[] }
  | { kind: "output"; label: string; lines: Line[] }
  | { kind: "stored"; label: string; words: string; isLoss: boolean; lines: Line[]; users: string };

export type Work = Identity & { operations: Operation[]; isCritical: boolean };
export type Span = { stage: Stage; began: number; ended: number; critical: number };
export type Timeline = RowRange<Work> & { span: Span };

export type Diagnostic = {
  isError: boolean;
  summary: string;
  detail: string;
  address: string | null;
  path: string | null;
  line: number | null;
  source: { firstLine: number; pieces: [string, string, string] } | null;
};

export type Edit = "keep" | "add" | "remove" | "update";
export type Line = { edit: Edit; depth: number } & Record<"words" | "notes", [tone: string, text: string][]>;
