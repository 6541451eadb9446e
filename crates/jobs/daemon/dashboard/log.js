// Shows the end of a task's output as it is written.

const TAIL_BYTES = 256 * 1024;
const MOST_CHARACTERS = 300_000;
const MOST_LOG_LINES = 5000;
/** Old output is dropped, and laid out, a block at a time. */
const BLOCK_LINES = 100;
/** The daemon gives one of a log's files at a time. */
const READS_A_ROUND = 8;
/** Control sequences, titles and links, and other escapes. The rest of the last one may be yet to come. */
const ESCAPES = /\x1b(?:\[[0-?]*[ -/]*(?:[@-~]|$)|\][^\x07\x1b]*\x07?|[ -/]*[0-~]?)/g;
const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f]/g;

const plainText = (text) => text.replace(ESCAPES, "").replace(CONTROLS, "");

/** Drops what a progress bar has since written over, after a carriage return or backspaces. */
function lastDrawing(line) {
  const drawings = line.split(/\r|\x08{2,}/);
  return drawings.slice(Math.max(drawings.findLastIndex(plainText), 0)).slice(0, 2).join("\r");
}

class Log {
  #element = byId("log");
  #path;
  #offset;
  #decoder;
  /** The unfinished line as it came, since an escape may be cut in two. */
  #unfinished;
  #lastLine;
  #blocks;
  #isFollowing;
  #scrollTop;

  constructor() {
    this.#element.addEventListener("scroll", () => this.#noticeScrolling());
    new ResizeObserver(() => this.#follow()).observe(this.#element);
    byId("follow").addEventListener("click", () => {
      this.#isFollowing = true;
      this.#follow();
      this.#element.focus();
    });
  }

  /** Starts afresh, unless this log is the one being shown. */
  open(path) {
    if (path === this.#path) return;
    this.#path = path;
    this.#clear();
  }

  /** Gives whether it has reached the present end. */
  async read(signal) {
    for (let reads = 0; reads < READS_A_ROUND; reads++) {
      const isFirst = this.#offset === null;
      const { headers, bytes } = await request(`${this.#path}&offset=${this.#offset ?? -TAIL_BYTES}`, signal);
      const next = Number(headers.get("stoker-next-offset"));
      if (!isFirst && bytes.byteLength > 2 * TAIL_BYTES) {
        // Far behind. Catching up would only fetch what is then dropped, and would take away what is being read.
        if (!this.#isFollowing) return false;
        this.#offset = null;
        continue;
      }
      if (isFirst) this.#clear();
      this.#offset = next;
      if (bytes.byteLength === 0) return true;
      let text = this.#decoder.decode(bytes, { stream: true });
      if (isFirst && next > bytes.byteLength) {
        text = text.replace(/^[^\r\n]{0,4096}[\r\n]/, "");
        this.#sayCut();
      }
      this.#write(text);
    }
    return false;
  }

  #clear() {
    [this.#offset, this.#decoder, this.#unfinished, this.#blocks] = [null, new TextDecoder(), "", []];
    this.#lastLine = html("div");
    this.#element.replaceChildren(this.#lastLine);
    this.#isFollowing = true;
    this.#follow();
    render(byId("log-note"));
  }

  #sayCut() {
    render(byId("log-note"), "Only the end is shown; ", html("code", {}, "stoker logs"), " has the rest.");
  }

  #write(text) {
    this.#noticeScrolling();
    const lines = (this.#unfinished + text).split("\n");
    const unfinished = lastDrawing(lines.pop());
    this.#unfinished = unfinished.slice(-MOST_CHARACTERS);
    if (lines.length > MOST_LOG_LINES || unfinished.length > MOST_CHARACTERS) this.#sayCut();
    const kept = lines.slice(-MOST_LOG_LINES).map((line) => `${plainText(lastDrawing(line))}\n`);
    for (let start = 0; start < kept.length; start += BLOCK_LINES) {
      const some = kept.slice(start, start + BLOCK_LINES);
      const block = { node: html("div", {}, some.join("")), lines: some.length };
      this.#blocks.push(block);
      this.#lastLine.before(block.node);
    }
    render(this.#lastLine, plainText(this.#unfinished));
    this.#trim();
    this.#follow();
  }

  #trim() {
    let [lines, characters] = [0, 0];
    const tooOld = this.#blocks.findLastIndex((block) => {
      const isFull = lines >= MOST_LOG_LINES || characters >= MOST_CHARACTERS;
      lines += block.lines;
      characters += block.node.firstChild.length;
      return isFull;
    });
    for (const { node } of this.#blocks.splice(0, tooOld + 1)) node.remove();
    if (tooOld >= 0) this.#sayCut();
  }

  /** Only a move upwards stops the following: the end also leaves the view when the box shrinks. */
  #noticeScrolling() {
    const { scrollTop, scrollHeight, clientHeight } = this.#element;
    const isAtEnd = scrollHeight - scrollTop - clientHeight < 4;
    this.#isFollowing = isAtEnd || (this.#isFollowing && scrollTop >= this.#scrollTop);
    this.#scrollTop = scrollTop;
    byId("follow").hidden = this.#isFollowing;
  }

  #follow() {
    if (!this.#isFollowing) return;
    this.#element.scrollTop = this.#element.scrollHeight;
    this.#scrollTop = this.#element.scrollTop;
    byId("follow").hidden = true;
  }
}
