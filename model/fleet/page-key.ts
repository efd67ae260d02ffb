/**
 * The header for the page key, which a browser session has besides its cookie. The browser sends cookies to every port
 * of a host, but keeps the page key in local storage, which only our origin can read.
 */

export const PAGE_HEADER = 'beachhead-page';

/** The page key's name in the browser's local storage. */
export const PAGE_KEY_ITEM = 'beachhead-page-key';
