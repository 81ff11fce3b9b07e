// Asks for the daemon's status every second, apart from slower requests, so that silence shows.

import { dropToken, get, hasToken, keepToken } from "./api.js";
import { byId, say } from "./dom.js";

const BEAT_MS = 1000;
const PATIENCE_MS = 3000;
const UNKNOWN_TOKEN = "billhook-unknown-token";

/** `status` is the daemon's last, which came at `heardAt`. `askedAt` is set while an answer is due. */
export const connection = { status: null, isLocked: false, failure: "", heardAt: 0, askedAt: 0 };

export const isSilent = () => Boolean(connection.failure || (connection.askedAt && Date.now() - connection.askedAt > PATIENCE_MS));

/** How long ago a time on the daemon's clock was. The reader's clock may differ. */
export const ageOf = (ms) => connection.status.now_ms + Date.now() - connection.heardAt - ms;

/** Loading the page again leaves nothing of the last reader's on it. */
function signOut() {
  dropToken();
  location.reload();
}

function lock() {
  connection.isLocked = true;
  if (hasToken()) sessionStorage.setItem(UNKNOWN_TOKEN, "yes");
  if (hasToken() || connection.status) return signOut();
  say(byId("refused"), sessionStorage.getItem(UNKNOWN_TOKEN) && "The daemon does not know that token.");
  sessionStorage.removeItem(UNKNOWN_TOKEN);
}

async function ask() {
  connection.askedAt = Date.now();
  try {
    Object.assign(connection, { status: await get("status"), heardAt: Date.now(), failure: "" });
  } catch (error) {
    if (error.status === 401) lock();
    else connection.failure = error.message;
  }
  connection.askedAt = 0;
}

/** Calls `onBeat` after each answer, and each second while there is none. */
export function listen(onBeat) {
  async function beat() {
    if (document.hidden || connection.isLocked) return;
    if (!connection.askedAt) ask().then(onBeat);
    onBeat();
  }
  setInterval(beat, BEAT_MS);
  document.addEventListener("visibilitychange", beat);
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    keepToken(byId("token").value.trim());
    event.target.reset();
    connection.isLocked = false;
    beat();
  });
  byId("sign-out").addEventListener("click", signOut);
  beat();
}
