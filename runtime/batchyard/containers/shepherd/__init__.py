"""Shepherds: small processes that each hold one step at a time, and outlive the service.

A shepherd forks every task, so each module imported here makes every launch dearer. It has one thread, and
never touches a user's file or the user database itself: its forked children do, as that user.
"""
