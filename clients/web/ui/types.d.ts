// The JSON that the routes in `../src` give. Times are in milliseconds, and within a run they count from its start.

export type Session = {
  name: string;
  grants: string[];
  isAdmin: boolean;
  replay: { isCutOff: boolean; speed: number | null } | null;
};
export type Allowed = Partial<Record<"plan" | "apply" | "approve", boolean>>;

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
  awaitsTurn: boolean;
  blockingRun: string;
  endReason: string;
  hazardKinds: string[];
};
export type Run = Place & {
  id: string;
  mode: "NORMAL" | "DESTROY" | "REFRESH_ONLY";
  planOnly: boolean;
  isPartial: boolean;
  startedBy: string;
  message: string;
  labels: Record<string, string>;
  revision: { commit: string; branch: string; isDirty: boolean } | null;
  autoApprove: boolean;
  savedPlan: string;
  decisions: { kind: string; round: number; by: string; approvalsMissing: number; isGraceful: boolean }[];
  needsAnswer: boolean;
  created: number | null;
  ended: number | null;
  status: Status;
};
export type RunList = { runs: Run[]; nextPage: string };

export type Place = { stack: string; deployment: string };
export type Deployment = {
  stack: string;
  name: string;
  stateVersion: number;
  needs: string[];
  lastApply: Run | null;
  failedAttempt: Run | null;
  earlierFailure: Run | null;
  current: Run | null;
  unfinishedCount: number;
  unresolvedCount: number;
  drifted: number;
};
export type DeploymentList = { stacks: number; deployments: Deployment[] };
export type Standing = Deployment & {
  lastSuccess: Run | null;
  unfinished: Run[];
  unresolvedCreates: string[];
  driftChecks: Run[];
};
export type Link = Place & { output: string; isOutdated: boolean };
export type Links = { upstream: Link[]; downstream: Link[] };
export type StoredObject = { label: string; provider: string; isTainted: boolean; lines: Line[] };
export type StateVersion = { version: number; time: number | null; run: string; summary: string; author: string };
export type StateChange = {
  label: string;
  edit: Exclude<Edit, "keep">;
  wasTainted: boolean;
  isTainted: boolean;
  lines: Line[];
};

export type Token = {
  name: string;
  kind: string;
  grants: string[];
  created: number | null;
  createdBy: string;
  expires: number | null;
};
export type Protection = { deployments: string; approvers: number; forbidDestroy: boolean; requireApproval: boolean };
export type Protections = {
  version: number;
  protections: Protection[];
  policies: { name: string; deployments: string; command: string[] }[];
};
export type AuditEntry = Place & { number: number; time: number | null } & Record<
    "who" | "action" | "call" | "run" | "detail",
    string
  >;
export type Worker = { name: string; pool: string; maxRuns: number; runs: string[]; seen: number | null };

export type ViewResponse<Panel = unknown> = {
  extent: { isLive: boolean; sequence: number; length: number };
  summary: Summary;
  panel: Panel;
  detail: Detail | null;
};
export type Summary = {
  run: Run;
  sequence: number;
  now: number;
  rounds: Round[];
  round: Round;
  isOver: boolean;
  counts: Record<string, number>;
  doomed: string[];
  lost: string[];
  hazards: { kind: string; message: string }[];
  policies: { name: string; verdict: string; reasons: string[] }[];
  requiredApprovers: number;
  outputChanges: RowRange<PlanEntry> | null;
  basis: { stateVersion: number; unchanged: number; unread: number; lastRead: number | null; leftOut: number };
  errors: number;
  warnings: number;
  otherDiagnostics: number;
};
export type Stage = "plan" | "apply";
export type Progress = { steps: number; done: number };
export type Round = Progress & { number: number; stage: Stage; planned: Totals | null; applied: Totals | null };
export type RowRange<Row> = { total: number; first: number; rows: Row[] };
/** `open` is the index of the resource that the URL names. */
export type Windowed<Row> = RowRange<Row> & { open: number | null };
/** What each filter would keep, if a search or a component narrows the list. */
export type Counted = { counts: Record<string, number> | null };
export type Reference = { label: string; kind: "resource" | "component" | null };

export type Overview = Record<"running" | "held" | "failed" | "unknown" | "deferred", ObjectRow[]> & {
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
  applied: Totals | null;
  instanceCount: number;
  instances: Instance[];
};
export type Instance = Progress & {
  kind: "component";
  address: string;
  status: string;
  blockedBy: Reference | null;
  unchanged: number;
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
  isLost: boolean;
  blockedBy: Reference | null;
  error: string | null;
  hold: WaitReason | null;
  lastLine: string | null;
};
export type Planned = Identity & {
  change: { movedFrom: string | null; importId: string | null; lines: Line[] } | null;
  drift: { isGone: boolean; lines: Line[] } | null;
};
export type Detail = ObjectRow &
  Planned & {
    provider: string;
    operations: Operation[];
    output: string[];
    earlierOutput: number;
    diagnostics: Diagnostic[];
  };
export type PlanEntry =
  | Planned
  | { kind: "removal"; label: string; action: Action }
  | { kind: "invocation"; label: string; trigger: string | null; deferred: string | null; config: Line[] }
  | { kind: "unexpanded"; label: string; existing: string[] }
  | { kind: "output"; label: string; lines: Line[] }
  | { kind: "stored"; label: string; words: string; isLoss: boolean; lines: Line[]; users: string };

export type Work = Identity & { operations: Operation[]; isCritical: boolean };
export type Span = { stage: Stage; began: number; ended: number; critical: number };
export type Timeline = Windowed<Work> & { span: Span };

export type Diagnostic = {
  isError: boolean;
  summary: string;
  detail: string;
  about: Reference | null;
  path: string | null;
  line: number | null;
  source: { firstLine: number; pieces: [string, string, string] } | null;
};

export type Edit = "keep" | "add" | "remove" | "update";
export type Line = { edit: Edit; depth: number } & Record<"words" | "notes", [tone: string, text: string][]>;
