// The approvals and questions that a page has shown. Each keeps its place, so a click lands where it was aimed.

import { getOr, path } from "../lib/api.js";
import { approvalCard } from "./approval.js";
import { questionCard } from "./waits.js";

const isApproval = (one) => "tool" in one;
const isWaiting = ({ status }) => status === "pending" || status === "open";

export class Inbox {
  #shown = new Map();

  get items() {
    return [...this.#shown.values()];
  }

  get hasSettled() {
    return !this.items.every(isWaiting);
  }

  /** From those that wait now. New ones go last, and one that has left the list is asked for its outcome. */
  async update(waiting) {
    const ids = new Set(waiting.map((one) => one.id));
    const left = this.items.filter((one) => isWaiting(one) && !ids.has(one.id));
    for (const one of [...(await Promise.all(left.map(readAgain))), ...waiting]) this.#shown.set(one.id, one);
  }

  clearSettled() {
    for (const one of this.items) if (!isWaiting(one)) this.#shown.delete(one.id);
  }

  /** `inputs` has, by job, what it was asked. */
  cards(onSettled, inputs) {
    return this.items.map((one) =>
      isApproval(one) ? approvalCard(one, onSettled, inputs?.get(one.job_id)) : questionCard(one, onSettled),
    );
  }
}

const readAgain = (one) =>
  getOr(isApproval(one) ? path`approvals/${one.id}` : path`questions/${one.id}`, { ...one, status: "erased" });
