// A feed keeps one finding in step with the state. When its question changes, the work on the old one is aborted and
// can publish nothing more, so a late reply never shows. Each question includes the identity of the open index.

import { ApiError } from "./api.js";
import { afterChanges, firstFindings, state, touch, update } from "./state.js";

const RETRY_MS = 1500;
const REST_FACTOR = 4; // A refresh waits this many times as long as the last one took.
const PASSING_CODES = ["lost", "unavailable", "limit", "timeout", "no_memory"];

/** It changes whenever the points may have. One that expires changes just the count. */
export const versionOf = (index) => `${index.identity} ${index.version} ${index.points}`;

class Feed {
  #name;
  #rules;
  #question = null;
  #version = null;
  #connection = 0;
  #work = null; // the AbortController of what is under way
  #rest = null; // a timer
  #retries = false;

  constructor(name, rules) {
    this.#name = name;
    this.#rules = rules;
  }

  follow() {
    const question = this.#presentQuestion();
    if (question !== this.#question) return this.#ask(question);
    if (question === null) return;
    const interrupted = this.#connection !== state.connections && (this.#work || state.failures.has(this.#name));
    const idle = !this.#work && !this.#rest && state.connection === "ready";
    if (interrupted || (idle && (this.#retries || this.#presentVersion() !== this.#version))) this.#run();
  }

  #presentQuestion() {
    const question = state.index && this.#rules.question(state);
    return question ? JSON.stringify([state.index.identity, question]) : null;
  }

  #presentVersion() {
    return (this.#rules.version ?? (({ index }) => versionOf(index)))(state);
  }

  #ask(question) {
    this.#question = question;
    this.#setFailure(null);
    this.#setBusy(question !== null);
    if (question === null || !this.#rules.lingers) update({ [this.#name]: firstFindings()[this.#name] });
    if (question === null) this.#stop();
    else this.#run();
  }

  #stop() {
    this.#work?.abort();
    clearTimeout(this.#rest);
    this.#work = null;
    this.#rest = null;
    this.#retries = false;
  }

  async #run() {
    this.#stop();
    const work = new AbortController();
    const began = performance.now();
    this.#work = work;
    this.#version = this.#presentVersion();
    this.#connection = state.connections;
    try {
      await this.#rules.load({ ...state }, work.signal, (finding) => this.#publish(finding, work.signal));
    } catch (error) {
      if (!work.signal.aborted) this.#fail(error);
    }
    if (work.signal.aborted) return;
    work.abort(); // Ends any request that a failure left open.
    this.#work = null;
    this.#restFor(this.#retries ? RETRY_MS : Math.min(REST_FACTOR * (performance.now() - began), 10_000));
  }

  #restFor(milliseconds) {
    this.#rest = setTimeout(() => {
      this.#rest = null;
      this.follow();
    }, milliseconds);
  }

  #publish(finding, signal) {
    this.follow(); // The question may have changed just now.
    signal.throwIfAborted();
    this.#setBusy(false);
    this.#setFailure(null);
    state[this.#name] = finding;
    touch(this.#name);
  }

  #fail(error) {
    if (!(error instanceof ApiError)) throw error;
    if (state.busy.has(this.#name)) update({ [this.#name]: null }); // What lingers answers another question.
    this.#retries = PASSING_CODES.includes(error.code);
    this.#setBusy(false);
    this.#setFailure(error);
  }

  #setBusy(busy) {
    if (busy === state.busy.has(this.#name)) return;
    state.busy[busy ? "add" : "delete"](this.#name);
    touch("busy");
  }

  #setFailure(error) {
    if (error) state.failures.set(this.#name, error);
    if (error || state.failures.delete(this.#name)) touch("failures");
  }
}

/**
 * Keeps `state[name]` up to date. The rules are:
 *   question(state)               all that the finding depends on, as JSON values; falsy if none is wanted
 *   load(state, signal, publish)  gets a copy of the state, and publishes the finding once or many times
 *   version(state)                the same question is asked again when this changes; by default, with any write
 *   lingers                       the old finding stays until the new one comes
 */
export function feed(name, rules) {
  const made = new Feed(name, rules);
  afterChanges(() => made.follow());
}
