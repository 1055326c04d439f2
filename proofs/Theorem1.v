(** Theorem 1, with the hypotheses under which it holds. What is dropped is split into noise G,
    which matters and is drawn afresh, and the rest H, which does not matter. *)

From AbselVerify Require Export Beliefs.

Section Hypotheses.
Context {X A Y G : Type} `{Key A} `{Key Y} (M : mdp X A) (view : X -> Y) (noise : X -> G).

(** (A): what is seen of a step depends only on what is kept, the action and G. *)
Definition hypothesis_A (k : Y -> A -> G -> law (outcome Y)) :=
  forall x a, reachable M x -> same_law (next_law M view x a) (k (view x) a (noise x)).

(** (B): one table [q] is the law of G given what is kept: at the start, and after each step given
    also the previous state, the action, the reward and that the episode goes on. [more] is
    anything else that G is given: nothing in Theorem 1, and H in Theorem 5. *)
Definition hypothesis_B {W} (more : X -> W) (q : Y -> law G) :=
  has_law_given (start M) noise (fun x => (view x, more x)) (fun seen => q (fst seen)) /\
  forall x a, reachable M x ->
    has_law_given (going_on (move M x a)) (fun o => noise (snd o))
      (fun o => (view (snd o), more (snd o), fst o)) (fun seen => q (fst (fst seen))).

Section Fresh.
Context {W : Type} (more : X -> W) (q : Y -> law G) (fresh : hypothesis_B more q).

Lemma fresh_at_start y (c : W -> Qc) f :
  E (start M) (fun x => ind (view x =? y) * c (more x) * f (noise x))
  = E (q y) f * E (start M) (fun x => ind (view x =? y) * c (more x)).
Proof.
  rewrite <- E_times.
  etransitivity; [apply
    (E_given _ _ _ _ (proj1 fresh) (fun s g => ind (fst s =? y) * c (snd s) * f g))|].
  apply E_ext. intros x. cbn [fst snd]. rewrite E_times.
  destruct (same_spec (view x) y) as [->|]; cbn; ring.
Qed.

Lemma fresh_in_step x a y (c : Qc -> W -> Qc) f : reachable M x ->
  E (going_on (move M x a))
    (fun o => ind (view (snd o) =? y) * c (fst o) (more (snd o)) * f (noise (snd o)))
  = E (q y) f * E (going_on (move M x a))
                  (fun o => ind (view (snd o) =? y) * c (fst o) (more (snd o))).
Proof.
  intros Hx. rewrite <- E_times.
  etransitivity; [apply (E_given _ _ _ _ (proj2 fresh x a Hx)
    (fun s g => ind (fst (fst s) =? y) * c (snd s) (snd (fst s)) * f g))|].
  apply E_ext. intros o. cbn [fst snd]. rewrite E_times.
  destruct (same_spec (view (snd o)) y) as [->|]; cbn; ring.
Qed.

(** After every history, G has the law that [q] gives for the abstract state. *)
Lemma noise_stays_fresh h :
  exists c, forall f, joint M view h (fun x => f (noise x)) = c * E (q (now h)) f.
Proof.
  destruct h as [y|h a r y]; eexists; intros f; cbn [joint now]; rewrite (Qcmult_comm _ (E _ f)).
  - etransitivity; [|apply (fresh_at_start y (fun _ => 1))]. apply E_ext. intros. ring.
  - etransitivity; [|apply (joint_times M view h)]. apply joint_ext. intros x Hx _.
    etransitivity; [|apply (fresh_in_step x a y (fun r' _ => ind (r' =? r)) f Hx)].
    apply E_ext. intros. ring.
Qed.
End Fresh.

(** The table is (A) averaged over [q]. *)
Definition averaged_table (k : Y -> A -> G -> law (outcome Y)) q y a := averaged (q y) (k y a).

Theorem theorem_1_table allowed k q :
  fixes_offers M view allowed -> hypothesis_A k -> hypothesis_B nothing q ->
  is_table M view view allowed (averaged_table k q).
Proof.
  intros Hoffers HA HB. apply (known_belief M view view noise); [easy..|].
  apply (noise_stays_fresh _ _ HB).
Qed.

Theorem theorem_1 allowed k q :
  fixes_offers M view allowed -> hypothesis_A k -> hypothesis_B nothing q -> markov M view.
Proof. intros. do 2 eexists. now apply (theorem_1_table allowed k q). Qed.
End Hypotheses.
