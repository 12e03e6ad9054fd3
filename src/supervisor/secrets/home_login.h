/*
 * The files in a kept home by which a client knows that it is logged in. Before each start they are
 * made to agree with the kept logins, with placeholders for the tokens.
 */
#pragma once

struct session;

int home_login_prepare(const struct session *session);
