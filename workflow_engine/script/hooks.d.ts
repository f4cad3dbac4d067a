// The globals of a workflow script, for editors. See docs/scripts.md.

type Json = null | boolean | number | string | Json[] | { [key: string]: Json };
type JsonSchema = boolean | { readonly [keyword: string]: unknown };

interface CallOptions {
  /** Shown in progress. By default, the first line of the prompt or command. */
  label?: string;
  /** By default, the title last given to `phase()`. */
  phase?: string;
  /** The call fails, and returns `null`, after this long. */
  timeoutMs?: number;
  /** Only workers in this pool take the call. */
  pool?: string;
}

interface AgentOptions extends CallOptions {
  /** The answer is a value that fits this JSON Schema, instead of text. */
  schema?: JsonSchema;
  /** An alias from the settings, or a model's id. */
  model?: string;
  /** The model's vendor. */
  provider?: string;
  /** How hard the model reasons. */
  effort?: "low" | "medium" | "high" | (string & {});
  /** Keeps the call's edits on a branch of their own. */
  isolation?: "worktree";
  /** The name of an agent definition, which gives instructions, tools and a model. */
  agentType?: string;
  /** A command that must succeed on this call's edits before they land. Needs `--allow shell`. */
  verify?: string;
  /** How often `verify` may run. The default is 3. */
  attempts?: number;
  /** Narrows the run's rights for this call. */
  allow?: readonly ("write" | "shell" | "network" | "host")[];
  /** The call fails after this many turns. */
  maxTurns?: number;
  /** The call fails once it has cost this many dollars. */
  maxCost?: number;
  /** A response that is silent for this long is dropped, and its request is sent again. */
  stallMs?: number;
  /** Paths of images and PDFs in the workspace, which the model is shown with the prompt. */
  attachments?: string[];
  /** A failure rejects with an `AgentFailure`, in place of `null`. */
  throws?: boolean;
}

/** What `agent()` rejects with when it has `throws: true`. */
interface AgentFailure extends Error {
  kind: "timeout" | "limit" | "invalid" | "refused" | "verify" | "conflict";
}

interface AskOptions {
  /** The answer is a value that fits this JSON Schema, instead of text. */
  schema?: JsonSchema;
  /** The question returns `null` after this long. */
  timeoutMs?: number;
  /** Shown in progress. By default, the first line of the question. */
  label?: string;
}

interface ShellResult {
  exitCode: number;
  stdout: string;
  stderr: string;
}

/** The type of `export const meta`, which must be a plain literal. */
interface WorkflowMeta {
  name: string;
  description: string;
  whenToUse?: string;
  phases?: { title: string; detail?: string; provider?: string; model?: string }[];
}

/** What a hook throws. `parallel()` and `pipeline()` pass it on instead of giving `null`. */
interface WorkflowError extends Error {
  name: "WorkflowError";
  fatal: true;
  code:
    | "SCRIPT_PARSE"
    | "INVALID_ARGUMENT"
    | "UNSUPPORTED_OPTION"
    | "UNSUPPORTED_SCHEMA"
    | "AGENT_CAP"
    | "ITEM_CAP"
    | "BUDGET_EXCEEDED"
    | "RESOURCE_LIMIT"
    | "AGENT_START"
    | "AGENT_RESULT"
    | "RESULT_UNSERIALIZABLE";
}

/** The JSON value that the run, or `workflow()`, was given; `undefined` if there was none. */
declare var args: any;

/** Runs one subagent. Returns a value that fits the schema, or `null` if the subagent fails. */
declare function agent<T = any>(
  prompt: string,
  options: AgentOptions & { schema: JsonSchema },
): Promise<T | null>;
/** Runs one subagent. Returns its final text, or `null` if it fails. */
declare function agent(prompt: string, options?: AgentOptions): Promise<string | null>;

/** Runs a command in the workspace, with no model. The run needs `--allow shell`. */
declare function shell(command: string, options?: CallOptions): Promise<ShellResult | null>;

/** Waits for a person's answer. Returns `null` at the timeout. */
declare function ask<T = any>(question: string, options?: AskOptions): Promise<T | null>;

/** Runs functions together and keeps their order. One that throws returns `null`. */
declare function parallel<const Thunks extends readonly (() => unknown)[]>(
  thunks: Thunks,
): Promise<{ -readonly [K in keyof Thunks]: Awaited<ReturnType<Thunks[K]>> | null }>;

type Stage<Previous, Item, Next> = (previous: Awaited<Previous>, item: Item, index: number) => Next;

/** Takes each item through the stages on its own. A throw returns `null` for that item. */
declare function pipeline<Item, A>(
  items: readonly Item[],
  first: Stage<Item, Item, A>,
): Promise<(Awaited<A> | null)[]>;
declare function pipeline<Item, A, B>(
  items: readonly Item[],
  first: Stage<Item, Item, A>,
  second: Stage<A, Item, B>,
): Promise<(Awaited<B> | null)[]>;
declare function pipeline<Item, A, B, C>(
  items: readonly Item[],
  first: Stage<Item, Item, A>,
  second: Stage<A, Item, B>,
  third: Stage<B, Item, C>,
): Promise<(Awaited<C> | null)[]>;
declare function pipeline<Item>(
  items: readonly Item[],
  first: Stage<Item, Item, unknown>,
  ...rest: Stage<any, Item, unknown>[]
): Promise<any[]>;

/** Runs a saved script inside this run, and returns its result. */
declare function workflow<T = any>(
  target: string | { scriptPath: string },
  args?: Json,
): Promise<T>;

/** Announces a phase, and labels later calls with it. */
declare function phase(title: string): void;

/** Adds a line to the run's narration. */
declare function log(message: string): void;

/** The run's allowance of output tokens. */
declare const budget: {
  /** `null` if the run has no budget. */
  readonly total: number | null;
  /** Counts the results that the script has been given so far. */
  spent(): number;
  /** `Infinity` if the run has no budget. */
  remaining(): number;
};
