// Asks the daemon, and keeps asking while the tab is visible.

const TOKEN = new URLSearchParams(location.search).get("token") ?? "";
const TIMEOUT_MS = 20_000;
const PERIOD_MS = 1000;
const LONGEST_PERIOD_MS = 10_000;
/** A round is followed by a rest of this many times its length, so that a huge queue leaves the daemon time to work. */
const REST = 5;

/** Its status is 0 if no answer came. */
class ApiError extends Error {
  constructor(status, message, hint) {
    super(message);
    Object.assign(this, { status, hint });
  }
}

/** Gives the answer's headers and bytes. Nothing is given once `signal` has aborted. */
async function request(path, signal, method = "GET") {
  let response, bytes;
  try {
    response = await fetch(`/v1/${path}`, {
      method,
      headers: { Authorization: `Bearer ${TOKEN}` },
      signal: AbortSignal.any(present([signal, AbortSignal.timeout(TIMEOUT_MS)])),
    });
    bytes = await response.arrayBuffer();
  } catch {
    signal?.throwIfAborted();
    throw new ApiError(0, "the daemon can't be reached");
  }
  signal?.throwIfAborted();
  if (response.ok) return { headers: response.headers, bytes };
  const problem = response.headers.get("content-type") === "application/json" ? parseJson(bytes) : {};
  throw new ApiError(response.status, problem.error ?? `the answer had status ${response.status}`, problem.hint);
}

const parseJson = (bytes) => JSON.parse(new TextDecoder().decode(bytes));
const getJson = async (path, signal) => parseJson((await request(path, signal)).bytes);

/** Repeats `work(signal)`, one round at a time, until it gives `Poll.DONE`. An `ApiError` goes to `onError`. */
class Poll {
  static DONE = Symbol("done");
  #work;
  #onError;
  #round;
  #timer;

  constructor(work, onError) {
    this.#work = work;
    this.#onError = onError;
    document.addEventListener("visibilitychange", () => this.restart());
  }

  /** Abandons the round in progress, whose answers may be about an earlier choice, and starts another. */
  async restart() {
    clearTimeout(this.#timer);
    this.#round?.abort();
    if (document.hidden) return;
    const { signal } = (this.#round = new AbortController());
    const start = performance.now();
    try {
      if ((await this.#work(signal)) === Poll.DONE) return;
    } catch (error) {
      if (!signal.aborted) (error instanceof ApiError ? this.#onError : reportError)(error);
    }
    if (signal.aborted) return;
    const rest = Math.min(Math.max(PERIOD_MS, REST * (performance.now() - start)), LONGEST_PERIOD_MS);
    this.#timer = setTimeout(() => this.restart(), rest);
  }
}
