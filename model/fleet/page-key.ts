/** The half of a sign-in that is not a cookie. A browser keeps it for our origin alone, and our pages send it as a header. */

export const PAGE_HEADER = 'beachhead-page';

/** Its name in the browser's local storage. */
export const PAGE_KEY_ITEM = 'beachhead-page-key';
