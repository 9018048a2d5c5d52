// The HTTP API. Paths are relative, so the console also works under a proxy's prefix.

const tokenKey = "turnpike-token";
const reconnectPause = 1000;

export const token = {
  get: () => localStorage.getItem(tokenKey),
  set: (value) => localStorage.setItem(tokenKey, value.trim()),
  clear: () => localStorage.removeItem(tokenKey),
};

export const turnPath = (id) => `v1/turns/${encodeURIComponent(id)}`;

async function request(path, options) {
  const response = await fetch(path, { ...options, headers: { ...options.headers, Authorization: `Bearer ${token.get()}` } });
  if (response.ok) return response;
  const body = await response.json().catch(() => null);
  throw Object.assign(new Error(body?.error?.message ?? `HTTP ${response.status}`), { status: response.status });
}

export const get = async (path) => (await request(path, {})).json();

export const post = async (path, body) => (await request(path, { method: "POST", body: JSON.stringify(body) })).json();

// watch yields a turn's events up to done, through reconnects. EventSource would do, but it cannot send a token.
export async function* watch(id, signal) {
  for (let cursor = ""; ; await new Promise((resume) => setTimeout(resume, reconnectPause))) {
    try {
      const response = await request(`${turnPath(id)}/events`, { signal, headers: { "Last-Event-ID": cursor } });
      for await (const line of lines(response.body)) {
        const event = line.startsWith("data: ") && JSON.parse(line.slice("data: ".length));
        if (!event.type) continue;
        cursor = event.cursor;
        yield event;
        if (event.type === "done") return;
      }
    } catch (error) {
      if (signal.aborted || error.status < 500) throw error;
    }
  }
}

async function* lines(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", chunk; !(chunk = await reader.read()).done; ) {
    const whole = chunk.value.split("\n");
    whole[0] = rest + whole[0];
    rest = whole.pop();
    yield* whole;
  }
}
