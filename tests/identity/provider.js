// A real OpenID provider on loopback. Its login page is our own, since the built-in one loads a web font.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const LOGIN_PAGE = `<!doctype html>
<title>Provider</title>
<form method="post"><label>Account <input name="account"></label><button>Continue</button></form>`;
const LIFETIMES = { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 };

/** Serves one confidential `client`, until `test` ends. `accounts` has the claims of each subject. Gives the issuer. */
export async function startProvider(test, client, accounts) {
  const server = http.createServer().listen(0, "127.0.0.1");
  test.after(() => server.close().closeAllConnections());
  await once(server, "listening");
  const issuer = `http://127.0.0.1:${server.address().port}`;

  const provider = new Provider(issuer, {
    clients: [client],
    claims: { email: ["email", "email_verified"], groups: ["groups"] },
    cookies: { keys: [randomUUID()] },
    features: { devInteractions: { enabled: false } },
    findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
    jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
    pkce: { required: () => true },
    renderError: (context, error) => (context.body = error),
    ttl: LIFETIMES,
  });
  for (const event of ["authorization.error", "grant.error", "server_error"]) {
    provider.on(event, (_, error) => console.error(event, error));
  }

  async function logIn(request, response) {
    const { params } = await provider.interactionDetails(request, response);
    if (request.method === "GET") return response.setHeader("content-type", "text/html").end(LOGIN_PAGE);
    const accountId = new URLSearchParams(await text(request)).get("account");
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    const result = { login: { accountId }, consent: { grantId: await grant.save() } };
    await provider.interactionFinished(request, response, result);
  }

  const protocol = provider.callback();
  server.on("request", (request, response) =>
    (request.url.startsWith("/interaction/") ? logIn : protocol)(request, response),
  );
  return issuer;
}
