// usage: BROWSER=ENDPOINT node fetch.mjs PORTAL PLACEHOLDER
//
// Logs in and downloads every invoice. `motte browser` prints the endpoint and the placeholder.
import { chromium } from 'playwright-core';

const [portal, password] = process.argv.slice(2);
const browser = await chromium.connectOverCDP(process.env.BROWSER);
const [page] = browser.contexts()[0].pages();

await page.goto(portal);
await page.getByLabel('User').fill('invoices');
await page.getByLabel('Password').fill(password);
await page.getByRole('button', { name: 'Log in' }).click();
await page.waitForURL('**/invoices');

for (const link of await page.getByRole('link', { name: /^Invoice \d/ }).all()) {
  const [download] = await Promise.all([page.waitForEvent('download'), link.click()]);
  console.log(await download.failure() ?? `fetched ${download.suggestedFilename()}`);
}
await browser.close(); // only this connection: the browser stays, and is still logged in
