import { batch, computed, type ReadonlySignal, signal } from "@preact/signals";

/** Which of a run's tokens is inspected, and whether its reasoning is unfolded. */
export class Cursor {
  readonly #picked = signal<number>();
  readonly #wantsReasoning = signal<boolean>();

  readonly index = computed(() => this.#picked.value ?? this.initial());
  /** Left alone, the reasoning is open while it is written, and folds when the answer begins. */
  readonly showsReasoning = computed(
    () => this.#wantsReasoning.value ?? this.index.value < this.answerStart.value,
  );

  constructor(
    private readonly answerStart: ReadonlySignal<number>,
    private readonly initial: () => number,
  ) {}

  pick(index: number): void {
    batch(() => {
      this.#picked.value = index;
      if (index < this.answerStart.value) this.#wantsReasoning.value = true;
    });
  }

  toggleReasoning(): void {
    const start = this.answerStart.value;
    const folds = this.showsReasoning.value;
    batch(() => {
      this.#wantsReasoning.value = !folds;
      if (folds && this.index.value < start) {
        this.#picked.value = start === Infinity ? undefined : start;
      }
    });
  }
}
