// The chat follows its end, which would put each new card where the last one was: under the pointer.

export class Anchor {
  /** The card that the pointer was last on, until it leaves the chat. */
  #card;
  #isBehind = false;

  constructor(page) {
    const onMove = ({ target }) => {
      this.#card = target.closest(".chat") && (target.closest(".approval") ?? this.#card);
      if (!this.#card && this.#isBehind) page.draw();
    };
    document.addEventListener("mouseover", onMove, { signal: page.signal });
  }

  /** Call as a drawing begins. While another card waits, the pointer's own stays where it is. */
  hold() {
    const log = document.querySelector(".chat");
    if (!log) return;
    const card = this.#card?.isConnected && this.#card;
    const top = card && card.getBoundingClientRect().top;
    const wasAtEnd = log.scrollTop > -1;
    queueMicrotask(() => {
      const waiting = card ? [...log.querySelectorAll(".approval.pending")] : [];
      if (waiting.some((other) => other !== card)) {
        log.scrollBy(0, card.getBoundingClientRect().top - top);
        this.#isBehind ||= wasAtEnd;
      } else if (this.#isBehind && !waiting.length) {
        log.scrollTo(0, 0);
        this.#isBehind = false;
      }
    });
  }
}
