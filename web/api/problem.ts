interface Details {
  code?: string;
  plugin?: string | null;
  param?: string | null;
}

/** The server's refusal, or the page's own in the same shape. */
export class Problem extends Error {
  constructor(
    message: string,
    readonly details: Details = {},
  ) {
    super(message);
  }

  static from(error: unknown): Problem {
    if (error instanceof Problem) return error;
    return new Problem(error instanceof Error ? error.message : String(error));
  }

  get refusesKey(): boolean {
    return this.details.code === "unauthorized";
  }

  /** Whether the key may generate, but not look inside the model. */
  get barsInside(): boolean {
    return this.details.code === "inside_not_allowed";
  }
}
