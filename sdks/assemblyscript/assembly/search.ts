import { branches } from "./imports";
import { RESULT, takeList } from "./memory";
import { FinishReason, Plugin } from "./plugin";
import { Token } from "./sequence";

/** The bytes of the interface's `choice`. */
const CHOICE_SIZE = 12;

/**
 * Chooses a generation's tokens by trying several ways at once. It is no stage: of `Plugin` it gets
 * only `prepare` and `start`.
 */
export abstract class Search extends Plugin {
  /** `root` has no tokens yet. It must `commit` one branch before it returns, or `fail`. */
  abstract search(root: Branch): void;
}

/** A token that a branch may take. */
export class Choice {
  constructor(
    readonly token: Token,
    /** In the model's raw distribution. */
    readonly logprob: f32,
    /**
     * `logprob`, as biases, penalties and plugins moved it. A ban on other tokens doesn't raise it,
     * and the temperature and the native cuts don't change it.
     */
    readonly score: f32,
  ) {}
}

export class BranchState {
  constructor(
    /** Its generated tokens, an end token too. */
    readonly length: i32,
    /** The sums over those tokens. */
    readonly logprob: f64,
    readonly score: f64,
    /** Why it can't go on, or -1 if it can. */
    readonly ending: FinishReason,
    /** Whether the length limit ended it where a stage allowed no end, as inside a JSON value. */
    readonly isCutShort: bool,
  ) {}
}

/**
 * One way in which the generation could go on. It has its own copy of the request's stages, and can
 * take only the tokens that those allow. The host keeps it until `discard` or a `commit`.
 */
export class Branch {
  /** The SDK makes the root, and `fork` the others. */
  constructor(private readonly id: u32) {}

  /**
   * Has the model evaluate these in one pass, and runs their stages. It passes over one that has
   * ended, or has advanced since its last change.
   */
  static advance(all: Branch[]): void {
    const ids = all.map<u32>((branch: Branch) => branch.id);
    branches.advance(ids.dataStart, ids.length);
  }

  /** Sends the client the tokens that all branches begin with, as far as no stage holds them. */
  static commitShared(): void {
    branches.commitShared();
  }

  /** A copy, with the same random streams. It has advanced if this one has. */
  fork(): Branch {
    return new Branch(branches.fork(this.id));
  }

  /** Frees it. Until then it counts toward the limit on branches, and holds up `commitShared`. */
  discard(): void {
    branches.discard(this.id);
  }

  /** After `advance`: the allowed tokens with the highest scores, the best first. */
  best(count: i32): Choice[] {
    branches.best(this.id, count, RESULT);
    const address = load<usize>(RESULT);
    const length = load<i32>(RESULT + 4);
    const choices: Choice[] = [];
    for (let index = 0; index < length; index++) {
      choices.push(choiceAt(address + CHOICE_SIZE * index));
    }
    heap.free(address);
    return choices;
  }

  /** After `advance`: what the request would draw. Null if the stages allow no token. */
  draw(): Choice | null {
    branches.draw(this.id, false, 0, RESULT);
    return drawn();
  }

  /** Like `draw`, with a `number` in [0, 1) in place of the branch's own random stream. */
  drawWith(number: f64): Choice | null {
    branches.draw(this.id, true, number, RESULT);
    return drawn();
  }

  /** After `advance`: the logarithm of the raw probability that the stages before the native cuts allow. */
  allowedMass(): f64 {
    return branches.allowedMass(this.id);
  }

  /** After `advance`: whether those stages allow an end token, as they don't inside a JSON value. */
  mayEnd(): bool {
    return branches.mayEnd(this.id);
  }

  /** After `advance`: adds an allowed token. False if a stage has taken it back, and maybe more. */
  extend(token: Token): bool {
    return branches.extend(this.id, token);
  }

  /** Keeps only its first `length` tokens. It must not have ended. */
  cut(length: i32): void {
    branches.cut(this.id, length);
  }

  /** Gives it the random streams with which the request's sample of this number begins. */
  reseed(sample: i32): void {
    branches.reseed(this.id, sample);
  }

  state(): BranchState {
    branches.inspect(this.id, RESULT);
    return new BranchState(
      load<i32>(RESULT),
      load<f64>(RESULT + 8),
      load<f64>(RESULT + 16),
      load<bool>(RESULT + 24) ? i32(load<u8>(RESULT + 25)) : -1,
      load<bool>(RESULT + 26),
    );
  }

  hasEnded(): bool {
    return this.state().ending !== -1;
  }

  /** Its generated tokens. */
  tokens(): Token[] {
    branches.tokens(this.id, RESULT);
    return takeList<Token>(RESULT);
  }

  /** Makes it the result, and discards all. One that hasn't ended is stopped. */
  commit(): void {
    branches.commit(this.id);
  }
}

function choiceAt(address: usize): Choice {
  return new Choice(load<Token>(address), load<f32>(address + 4), load<f32>(address + 8));
}

function drawn(): Choice | null {
  return load<bool>(RESULT) ? choiceAt(RESULT + 4) : null;
}
